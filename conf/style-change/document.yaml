# Reads many paragraphs or sentences in one pass, and classifies each boundary in its context. This
# is raypan's own design. Its decision threshold is tuned on held-out training documents.
task: style-change
model:
  name: document
  backbone: answerdotai/ModernBERT-base
  # If the backbone cannot read this many tokens, the windows are made shorter.
  max_tokens: 1024
  unit_tokens: 128
train:
  learning_rate: 5.0e-5
  warmup: 0.1
  weight_decay: 0.01
  # This counts documents. In each epoch, each document contributes one random window.
  batch_size: 8
  epochs: 5
calibration:
  enabled: true
  holdout: 0.1
