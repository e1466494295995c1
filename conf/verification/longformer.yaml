# The first paper's Longformer (Ordoñez, Rivera Soto and Chen), as published, and so uncalibrated.
# Its split puts the same authors in training and validation, which flatters the validation figure:
# `data.split.method=authors` gives an honest one.
task: verification
model:
  name: longformer
  # A RoBERTa or a BERT here is converted to a Longformer.
  backbone: allenai/longformer-base-4096
  window_tokens: 511
  attention_window: 512
  trained_layers: 2
  fandoms: true
  fandom_width: 512
  topic_loss: true
  # Our choices: the paper says only that each head has two layers.
  head_width: 512
  dropout: 0.1
data:
  split:
    method: paper
# Our choices: the paper gives no optimiser, rate, batch size or number of epochs. These are usual
# for fine-tuning an encoder with AdamW.
train:
  learning_rate: 5.0e-5
  warmup: 0.1
  weight_decay: 0.01
  batch_size: 16
  epochs: 3
