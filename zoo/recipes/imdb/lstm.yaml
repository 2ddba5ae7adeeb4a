description: A bidirectional LSTM that classifies texts, from IMDB, a CSV file or class folders
task:
  name: classify-text
  vocabulary: 20000
  max_words: 400
model:
  name: text-lstm
data: imdb
epochs: 4
batch_size: 32
optimizer:
  name: adamw
  lr: 3e-3
clip_norm: 1
schedule:
  name: linear
  warmup: 0.05
