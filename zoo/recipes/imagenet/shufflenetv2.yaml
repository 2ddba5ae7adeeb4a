description: |-
  ShuffleNetV2 1.0x, or model.width=0.5, 1.5 or 2
  The settings follow the code of Ma et al. (2018), which reached 69.4% top-1. Not trained to the
  end with zoo.
model:
  name: shufflenetv2
  width: 1.0
data: imagenet
image_size: 224
crop_fraction: 0.875
augmentation:
  crop_area: 0.08
  flip: true
  jitter: 0.4
epochs: 240
batch_size: 1024
label_smoothing: 0.1
optimizer:
  name: sgd
  lr: 0.5
  momentum: 0.9
  weight_decay: 4e-5
schedule:
  name: linear
