description: |-
  MobileNetV2, or other sizes with model.width
  The settings follow torchvision's reference training, which reached 71.9% top-1. Not trained to
  the end with zoo.
model:
  name: mobilenetv2
  width: 1.0
data: imagenet
image_size: 224
crop_fraction: 0.875
augmentation:
  crop_area: 0.08
  flip: true
epochs: 300
batch_size: 256
optimizer:
  name: sgd
  lr: 0.045
  momentum: 0.9
  weight_decay: 4e-5
schedule:
  name: exponential
  end_factor: 0.00233  # 0.98 every epoch
