# `nli-large` for two nodes of eight GPUs. The weights fit on each card, so only the optimizer state
# is sharded: ZeRO-3 would spend more time gathering weights than a step takes.
extends: style-change/nli-large
train:
  workers: 16
  zero_stage: 1
  batch_size: 256
  learning_rate: 3.0e-5
  epochs: 6
  wait_seconds: 900
