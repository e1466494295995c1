# `siamese-large` for two nodes of eight GPUs, whose pairs are each other's negatives. The weights fit
# on each card, so only the optimizer state is sharded.
extends: verification/siamese-large
train:
  workers: 16
  zero_stage: 1
  gradient_checkpointing: false
  batch_size: 512
  learning_rate: 5.0e-5
  epochs: 10
  wait_seconds: 900
