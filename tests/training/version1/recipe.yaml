description: ''
model:
  name: /tmp/v1/net.py:Net
data: digits
augmentation:
  shift: 1
  flip: false
epochs: 3
batch_size: 256
label_smoothing: 0.0
optimizer:
  name: adam
  lr: 0.03
  betas:
  - 0.9
  - 0.999
  eps: 1.0e-08
  weight_decay: 0.0
schedule:
  name: linear
  warmup: 0.0
  end_factor: 0.0
precision: fp32
seed: 0
