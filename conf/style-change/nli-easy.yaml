# The model that Kucukkaya, Sahin and Toraman (2023) submitted for PAN 2023's easy level. It uses
# transition truncation and a warm-up.
extends: style-change/nli
model:
  truncation: transition
train:
  warmup: 0.1
