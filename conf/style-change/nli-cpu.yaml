# The nli model on BERT, set up so that a CPU can train it. BERT was pretrained to say whether one
# text follows another, so it starts to learn within a hundred steps. Only its last four layers
# train, it reads the 128 tokens around the boundary, and its last layer computes only CLS.
extends: style-change/nli-stable
model:
  backbone: google-bert/bert-base-cased
  max_tokens: 128
  pooling: cls
  zero_head: true
  trained_layers: 4
  backbone_dropout: 0
  undersample: true
train:
  learning_rate: 8.0e-5
  # A CPU multiplies the matrices of about 2,000 tokens faster than larger ones.
  batch_size: 16
  epochs: 3
  zero_stage: 0
data:
  split:
    fraction: 0.1
calibration:
  enabled: true
