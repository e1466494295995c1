# A transformer that embeds each text alone, and learns to put one author's texts together. It is
# in neither paper. It needs to know the authors, and validates on authors it did not train on.
task: verification
model:
  name: siamese
  backbone: FacebookAI/roberta-base
  max_tokens: 256
  windows: 16
train:
  learning_rate: 3.0e-5
  warmup: 0.1
  weight_decay: 0.01
  # Pairs of texts. A text's negatives are the other authors' texts in the same forward pass, on all
  # workers, so `micro_batch_size` reduces them. To save memory, lower `model.max_tokens` first.
  batch_size: 32
  epochs: 3
calibration:
  enabled: true
