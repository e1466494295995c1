# The second paper's model with settings of our own against collapse: a larger batch, a lower rate,
# mean pooling and class weights. A run that collapses all the same restarts at a lower rate.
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
