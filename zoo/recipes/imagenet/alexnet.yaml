description: |-
  AlexNet
  The settings follow torchvision's reference training, which reached 56.5% top-1. Not trained to
  the end with zoo.
model:
  name: alexnet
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
  lr: 0.01
  momentum: 0.9
  weight_decay: 1e-4
schedule:
  name: step
  milestones: [0.3333, 0.6667]
