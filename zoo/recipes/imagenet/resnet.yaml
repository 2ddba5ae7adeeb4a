description: |-
  ResNet-50, or model.depth=18, 34, 101 or 152
  The settings follow torchvision's reference training, which reached 76.1% top-1. Not trained to
  the end with zoo.
model:
  name: resnet
  depth: 50
data: imagenet
image_size: 224
crop_fraction: 0.875
augmentation:
  crop_area: 0.08
  flip: true
epochs: 90
batch_size: 256
optimizer:
  name: sgd
  lr: 0.1
  momentum: 0.9
  weight_decay: 1e-4
schedule:
  name: step
  milestones: [0.3333, 0.6667]
