description: ResNet-20 with the shortcuts, schedule and 64,000 steps of He et al. (2016)
model:
  name: cifar-resnet
  depth: 20
  shortcut: pad
data: cifar10
augmentation:
  shift: 4
  flip: true
epochs: 164
max_steps: 64000
batch_size: 128
optimizer:
  name: sgd
  lr: 0.1
  momentum: 0.9
  weight_decay: 1e-4
schedule:
  name: step
  milestones: [0.5, 0.75]
  gamma: 0.1
