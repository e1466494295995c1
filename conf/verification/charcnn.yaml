# The first paper's (CN)² (Ordoñez, Rivera Soto and Chen), as published, and so uncalibrated.
# Its split puts the same authors in training and validation, which flatters the validation figure:
# `data.split.method=authors` gives an honest one.
task: verification
model:
  name: charcnn
  windows: 5
  window_characters: 1000
  # The paper has 4,800 characters for PAN's large corpus, and 2,500 for the small one.
  vocabulary: 4800
  longest_ngram: 5
  filters: 512
  feature_width: 512
  fandoms: true
  fandom_width: 512
  topic_loss: true
  # Our choices, as are these: self-attention has one head, a residual connection and a layer norm,
  # and each text gets its own feature from the same weights.
  embedding_width: 16
  head_width: 512
  dropout: 0.1
data:
  split:
    method: paper
# Our choices: the paper gives no optimiser, rate, batch size or number of epochs. The network
# starts from random weights, so AdamW gets a higher rate and more epochs than for the Longformer.
train:
  learning_rate: 3.0e-4
  warmup: 0.05
  weight_decay: 0.01
  batch_size: 32
  epochs: 10
