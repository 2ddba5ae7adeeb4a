description: Krizhevsky's three convolutions with local response normalisation
model:
  name: cifar-alexnet
data: cifar10
augmentation:
  shift: 2
  padding: reflect
  flip: alternate
epochs: 60
batch_size: 128
optimizer:
  name: adamw
  lr: 3e-3
  weight_decay: 0.1
schedule:
  name: linear
  warmup: 0.05
