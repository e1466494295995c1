# The Longformer of Ordoñez, Rivera Soto and Chen (2020). The settings are the published ones, so it
# is not calibrated. The paper's split puts the same authors in training and validation, so the
# validation result is too optimistic. Use `data.split.method=authors` to validate on unseen
# authors.
task: verification
model:
  name: longformer
  # If you name a RoBERTa or a BERT here, raypan converts it to a Longformer.
  backbone: allenai/longformer-base-4096
  window_tokens: 511
  attention_window: 512
  trained_layers: 2
  fandoms: true
  fandom_width: 512
  topic_loss: true
  # We chose the next two values. The paper says only that each head has two layers.
  head_width: 512
  dropout: 0.1
data:
  split:
    method: paper
# The paper gives no optimizer, learning rate, batch size or number of epochs, so we chose values
# that are usual for fine-tuning an encoder with AdamW.
train:
  learning_rate: 5.0e-5
  warmup: 0.1
  weight_decay: 0.01
  batch_size: 16
  epochs: 3
