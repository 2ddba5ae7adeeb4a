description: VGG-16 with batch-norm; other depths with model.depth=11, 13 or 19
model:
  name: cifar-vgg
  depth: 16
data: cifar10
augmentation:
  shift: 4
  flip: alternate
epochs: 30
batch_size: 128
label_smoothing: 0.1
optimizer:
  name: sgd
  lr: 0.08
  momentum: 0.9
  nesterov: true
  weight_decay: 5e-4
schedule:
  name: linear
  warmup: 0.2
