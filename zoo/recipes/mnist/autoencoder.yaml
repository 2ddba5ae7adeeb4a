description: Hinton and Salakhutdinov's 784-1000-500-250-30, pretrained as a stack of RBMs
task:
  name: autoencoder
  pretrain_epochs: 5
model:
  name: autoencoder
  widths: [1000, 500, 250, 30]
data: mnist
epochs: 30
batch_size: 100
optimizer:
  name: adam
  lr: 1e-3
schedule:
  name: linear
  warmup: 0.02
