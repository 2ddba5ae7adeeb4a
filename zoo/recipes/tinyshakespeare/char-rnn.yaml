description: Two LSTM layers that predict the next character, of any text with --data
task:
  name: language
  window: 50
model:
  name: char-rnn
  hidden: 256
  layers: 2
  dropout: 0.15
data: tinyshakespeare
epochs: 14
batch_size: 64
optimizer:
  name: adamw
  lr: 5e-3
  weight_decay: 0.1
clip_norm: 1
schedule:
  name: linear
  warmup: 0.02
