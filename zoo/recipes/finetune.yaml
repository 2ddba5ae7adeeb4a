description: Fine-tune a pretrained ResNet-18, or any --init MODEL, on your own --data
model: init
init: resnet18
freeze_statistics: true
augmentation:
  shift: 0
  flip: true
  crop_area: 0.5
epochs: 10
batch_size: 32
label_smoothing: 0.1
optimizer:
  name: adamw
  lr: 3e-3
  weight_decay: 0.05
groups:
  - parameters: body
    relative: true
schedule:
  name: cosine
  warmup: 0.1
