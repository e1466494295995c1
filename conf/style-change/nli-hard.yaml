# What the second paper submitted for PAN 2023's hard level: longest-first truncation, with warm-up.
extends: style-change/nli
model:
  truncation: longest-first
train:
  warmup: 0.1
