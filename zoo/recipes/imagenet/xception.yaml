description: |-
  Xception
  The optimizer and schedule follow Chollet (2017), who reached 79.0% top-1. Not trained to the
  end with zoo.
model:
  name: xception
data: imagenet
image_size: 299
crop_fraction: 0.875
augmentation:
  crop_area: 0.08
  flip: true
epochs: 100
batch_size: 256
ema: 0.9999
optimizer:
  name: sgd
  lr: 0.045
  momentum: 0.9
  weight_decay: 1e-5
schedule:
  name: exponential
  end_factor: 0.045  # 0.94 every two epochs
