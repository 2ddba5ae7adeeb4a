description: |-
  GoogLeNet with batch-norm
  The settings follow Caffe's replication, which reached 68.7% top-1 without batch-norm; the rate
  here falls in a straight line. Not trained to the end with zoo.
model:
  name: googlenet
data: imagenet
image_size: 224
crop_fraction: 0.875
augmentation:
  crop_area: 0.08
  flip: true
epochs: 60
batch_size: 32
optimizer:
  name: sgd
  lr: 0.01
  momentum: 0.9
  weight_decay: 2e-4
schedule:
  name: linear
