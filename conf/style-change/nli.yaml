# The model of Kucukkaya, Sahin and Toraman (2023), which classifies each pair of adjacent
# paragraphs. The settings are the published ones, so it is not calibrated. Some runs with these
# settings collapse to one answer, as some did in the paper. nli-stable makes that less likely.
task: style-change
model:
  name: nli
  # The paper also uses BERT, RoBERTa and BigBird. BigBird reads 1,024 tokens. raypan runs it with
  # full attention, because its sparse attention would make a score depend on the batch.
  backbone: microsoft/deberta-v3-base
  truncation: transition
  pooling: cls
# The paper used Hugging Face's trainer. Where it gives no value, we keep that trainer's defaults:
# AdamW with no weight decay, a learning rate that falls linearly, and gradient clipping at 1.
train:
  learning_rate: 5.0e-5
  epochs: 5
  # The paper does not say whether its batch size of 4 is for each of its three GPUs or for all of
  # them. Here it is for all workers together.
  batch_size: 4
  warmup: 0.1
