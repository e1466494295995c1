# The nli model, with settings that make it less likely to collapse to one answer. The settings are
# our own: a larger batch, a lower learning rate, mean pooling and class weights. If a run collapses
# anyway, it restarts at a lower learning rate.
extends: style-change/nli
model:
  backbone: FacebookAI/roberta-base
  pooling: mean
train:
  learning_rate: 3.0e-5
  batch_size: 32
  epochs: 3
  warmup: 0.1
  class_weights: true
collapse:
  action: restart
