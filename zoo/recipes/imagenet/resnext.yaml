description: |-
  ResNeXt-50 32x4d, or model.depth=101
  The settings follow torchvision's reference training, which reached 77.6% top-1. Not trained to
  the end with zoo.
model:
  name: resnet
  depth: 50
  groups: 32
  width_per_group: 4
data: imagenet
image_size: 224
crop_fraction: 0.875
augmentation:
  crop_area: 0.08
  flip: true
epochs: 100
batch_size: 256
optimizer:
  name: sgd
  lr: 0.1
  momentum: 0.9
  weight_decay: 1e-4
schedule:
  name: step
  milestones: [0.3, 0.6, 0.9]
