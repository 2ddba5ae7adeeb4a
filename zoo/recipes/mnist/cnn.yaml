description: Three convolutions with batch-norm, then two linear layers
model:
  name: cnn
data: mnist
augmentation:
  shift: 2
epochs: 5
batch_size: 128
label_smoothing: 0.1
optimizer:
  name: adamw
  lr: 4e-3
schedule:
  name: linear
  warmup: 0.1
