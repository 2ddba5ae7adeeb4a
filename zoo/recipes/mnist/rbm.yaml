description: A restricted Boltzmann machine; plain CD-k with task.persistent=false task.k=25
task:
  name: rbm
  k: 1
  persistent: true
model:
  name: rbm
  hidden: 500
data: mnist
epochs: 80
batch_size: 100
optimizer:
  name: sgd
  lr: 0.07
schedule:
  name: linear
