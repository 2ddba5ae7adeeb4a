description: |-
  Pre-activation ResNet-50, or model.depth=18, 34, 101 or 152
  The settings are the plain ResNet's, as in He et al. (2016), who reached 78.9% top-1 at depth
  152 on crops of 320 pixels. Not trained to the end with zoo.
model:
  name: preact-resnet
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
