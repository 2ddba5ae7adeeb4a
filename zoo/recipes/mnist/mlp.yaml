description: A perceptron with two hidden layers
model:
  name: mlp
  widths: [512, 256]
  dropout: 0.1
data: mnist
augmentation:
  shift: 1
epochs: 8
batch_size: 128
label_smoothing: 0.1
optimizer:
  name: adamw
  lr: 2e-3
schedule:
  name: linear
  warmup: 0.05
