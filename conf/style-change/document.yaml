# Reads many paragraphs or sentences in one pass, and decides each boundary with its context. It is
# in neither paper. Its threshold is tuned on held-out training documents.
task: style-change
model:
  name: document
  backbone: answerdotai/ModernBERT-base
  # A backbone that reads fewer tokens gets shorter windows.
  max_tokens: 1024
  unit_tokens: 128
train:
  learning_rate: 5.0e-5
  warmup: 0.1
  weight_decay: 0.01
  # Documents. Each gives one random window in each epoch.
  batch_size: 8
  epochs: 5
calibration:
  enabled: true
  holdout: 0.1
