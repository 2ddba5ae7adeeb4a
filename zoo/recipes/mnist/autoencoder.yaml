description: Hinton and Salakhutdinov's 784-1000-500-250-30, pretrained as a stack of RBMs
task:
  name: autoencoder
  pretrain_epochs: 10
model:
  name: autoencoder
  widths: [1000, 500, 250, 30]
data: mnist
epochs: 80
batch_size: 200
# In bfloat16 a sigmoid above 0.998 is 1, and has no gradient.
precision: tf32
optimizer:
  name: adam
  lr: 1.5e-3
schedule:
  name: linear
  warmup: 0.02
