# A small network over n-gram counts, which embeds each text as 2,048 numbers and trains on CPUs.
# This is raypan's own design. The training data must name the authors, and it takes hundreds of them
# to beat `verification/stylometric`.
task: verification
model:
  name: ngram-net
data:
  # For a table of texts and authors, this is the number of examples in an epoch.
  pairs: 51200
train:
  learning_rate: 5.0e-3
  warmup: 0.05
  weight_decay: 0.1
  clip: 0
  # This counts examples, each of which has up to four texts by one author. A text's negative
  # examples are the other authors in the same step, on all workers.
  batch_size: 256
  max_steps: 800
  validate_every: 400
calibration:
  enabled: true
