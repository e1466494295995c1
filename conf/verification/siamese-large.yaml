# `siamese` on a large backbone, sized for one GPU. With one worker there is nothing to shard, so
# ZeRO is off. Gradient checkpointing keeps the whole batch in one pass.
extends: verification/siamese
model:
  backbone: FacebookAI/roberta-large
train:
  device: gpu
  workers: 1
  zero_stage: 0
  gradient_checkpointing: true
  batch_size: 64
  learning_rate: 2.0e-5
