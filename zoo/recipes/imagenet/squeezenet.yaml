description: |-
  SqueezeNet 1.1, or model.version=1.0
  The settings follow the solver of Iandola et al. (2016); torchvision's weights reach 58.2%
  top-1. Not trained to the end with zoo.
model:
  name: squeezenet
  version: 1.1
data: imagenet
image_size: 224
crop_fraction: 0.875
augmentation:
  crop_area: 0.08
  flip: true
epochs: 68
batch_size: 512
optimizer:
  name: sgd
  lr: 0.04
  momentum: 0.9
  weight_decay: 2e-4
schedule:
  name: linear
