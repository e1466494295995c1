# A transformer that embeds each text separately, and learns to place one author's texts close
# together. This is raypan's own design. The training data must name the authors, and validation
# uses authors that the model did not train on.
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
  # This counts pairs of texts. A text's negative examples are the other authors' texts in the same
  # step, on all workers, whatever `train.micro_batch_size` is.
  batch_size: 32
  epochs: 3
calibration:
  enabled: true
