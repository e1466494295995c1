# The character convolution network, (CN)², of Ordoñez, Rivera Soto and Chen (2020). The settings
# are the published ones, so it is not calibrated. The paper's split puts the same authors in
# training and validation, so the validation result is too optimistic. Use
# `data.split.method=authors` to validate on unseen authors.
task: verification
model:
  name: charcnn
  windows: 5
  window_characters: 1000
  # The paper uses 4,800 characters for PAN's large corpus, and 2,500 for the small one.
  vocabulary: 4800
  longest_ngram: 5
  filters: 512
  feature_width: 512
  fandoms: true
  fandom_width: 512
  topic_loss: true
  # The paper does not give the next three values, so we chose them. We also chose to give the
  # self-attention one head, a residual connection and a layer norm, and to encode the two texts
  # separately with the same weights.
  embedding_width: 16
  head_width: 512
  dropout: 0.1
data:
  split:
    method: paper
# The paper gives no optimizer, learning rate, batch size or number of epochs, so we chose these.
# The network starts from random weights, and so gets a higher learning rate and more epochs than
# the Longformer.
train:
  learning_rate: 3.0e-4
  warmup: 0.05
  weight_decay: 0.01
  batch_size: 32
  epochs: 10
