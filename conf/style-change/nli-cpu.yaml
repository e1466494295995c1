# The nli model on a six-layer RoBERTa, set up so that a CPU can train it. The encoder already
# compares two texts, so it starts to learn sooner than a plain one does. Its first two layers are
# frozen, it has no dropout, and its last layer computes only the CLS token.
extends: style-change/nli-stable
model:
  backbone: cross-encoder/stsb-distilroberta-base
  pooling: cls
  zero_head: true
  trained_layers: 4
  backbone_dropout: 0
  # PAN 2023's paragraphs are in no order. Turn this off if yours follow from each other.
  splice: true
train:
  learning_rate: 4.0e-5
  # A CPU multiplies the matrices of about 2,000 tokens faster than larger ones.
  batch_size: 16
  epochs: 2
  zero_stage: 0
data:
  split:
    fraction: 0.1
calibration:
  enabled: true
