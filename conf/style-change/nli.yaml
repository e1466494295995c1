# The second paper's model (Kucukkaya, Sahin and Toraman), as published, and so uncalibrated.
# Some runs with these settings collapse to one answer, in the paper too: see nli-stable.
task: style-change
model:
  name: nli
  # The paper also has BERT, RoBERTa and BigBird. BigBird reads 1,024 tokens, here with full
  # attention: its sparse kind would make a score depend on the batch.
  backbone: microsoft/deberta-v3-base
  truncation: transition
  pooling: cls
# The paper used Hugging Face's trainer. Where it is silent we keep that trainer's defaults: AdamW
# with no weight decay, a rate that falls linearly, and clipping at 1.
train:
  learning_rate: 5.0e-5
  epochs: 5
  # The paper does not say whether its 4 is for each of its three GPUs. Here it is for all workers.
  batch_size: 4
  warmup: 0.1
