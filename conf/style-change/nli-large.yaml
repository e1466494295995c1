# `nli-stable` on a large backbone, sized for one GPU. With one worker there is nothing to shard, so
# ZeRO is off. On a card that is too small, raypan lowers the micro-batch by itself.
extends: style-change/nli-stable
model:
  backbone: FacebookAI/roberta-large
train:
  device: gpu
  workers: 1
  zero_stage: 0
  learning_rate: 1.0e-5
