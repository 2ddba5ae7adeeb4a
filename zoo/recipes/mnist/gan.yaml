description: A small DCGAN; least squares with task.loss=least-squares
task:
  name: gan
  loss: plain
model:
  name: gan
data: mnist
epochs: 15
batch_size: 64
optimizer:
  name: adam
  lr: 1e-3
  betas: [0.5, 0.999]
schedule:
  name: linear
