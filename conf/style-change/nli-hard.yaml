# The model that Kucukkaya, Sahin and Toraman (2023) submitted for PAN 2023's hard level. It uses
# longest-first truncation and a warm-up.
extends: style-change/nli
model:
  truncation: longest-first
train:
  warmup: 0.1
