# What the second paper submitted for PAN 2023's easy level: transition truncation, with warm-up.
extends: style-change/nli
model:
  truncation: transition
train:
  warmup: 0.1
