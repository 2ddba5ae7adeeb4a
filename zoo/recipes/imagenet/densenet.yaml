description: |-
  DenseNet-121, or model.depth=161, 169 or 201
  The settings follow Huang et al. (2017), whose weights reach 74.4% top-1 in torchvision. Not
  trained to the end with zoo.
model:
  name: densenet
  depth: 121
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
  nesterov: true
  weight_decay: 1e-4
schedule:
  name: step
  milestones: [0.3333, 0.6667]
