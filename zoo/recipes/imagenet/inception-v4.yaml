description: |-
  Inception v4
  The optimizer and schedule follow Szegedy et al. (2017); Google's weights reach 80.2% top-1. Not
  trained to the end with zoo.
model:
  name: inception-v4
data: imagenet
image_size: 299
crop_fraction: 0.875
augmentation:
  crop_area: 0.08
  flip: true
epochs: 100
batch_size: 256
label_smoothing: 0.1
ema: 0.9999
optimizer:
  name: rmsprop
  lr: 0.045
  momentum: 0.9
  alpha: 0.9
  eps: 1.0
  weight_decay: 4e-5
schedule:
  name: exponential
  end_factor: 0.045  # 0.94 every two epochs
