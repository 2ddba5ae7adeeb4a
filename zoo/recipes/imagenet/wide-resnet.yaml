description: |-
  Wide ResNet-50-2, or model.depth=101
  The settings are torchvision's for ResNets; its first weights of this model reach 78.5% top-1.
  Not trained to the end with zoo.
model:
  name: resnet
  depth: 50
  width_per_group: 128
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
