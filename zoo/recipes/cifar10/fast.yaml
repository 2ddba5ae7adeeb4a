description: The speed record's network, with Muon; scored with test-time flips and shifts
model:
  name: cifar-fast
  test_views: 6
data: cifar10
augmentation:
  shift: 2
  padding: reflect
  flip: alternate
epochs: 11
batch_size: 1000
label_smoothing: 0.2
# For the biases and the last layer. The record's rate is 0.053 on a batch's summed loss.
optimizer:
  name: sgd
  lr: 53
  momentum: 0.85
  nesterov: true
  weight_decay: 3.8e-5
groups:
  - parameters: [features.*.weight]
    name: muon
    lr: 0.17
    momentum: 0.6
    ns_steps: 3
    normalise: true
    weight_decay: 0
schedule:
  name: linear
# Six views of the held-out images cost two fifths of an epoch.
validate_every: 275
