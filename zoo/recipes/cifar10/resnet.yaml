description: ResNet-20 (He et al., 2016); other depths with model.depth=32, 56, ...
model:
  name: cifar-resnet
  depth: 20
data: cifar10
epochs: 50
batch_size: 128
label_smoothing: 0.1
optimizer:
  name: sgd
  lr: 0.2
  momentum: 0.9
  nesterov: true
  weight_decay: 5e-4
schedule:
  name: linear
  warmup: 0.2
