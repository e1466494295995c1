# The default model: a small network that weighs two texts against a reference, and gives a
# likelihood ratio. This is raypan's own design. It trains on episodes that it draws from texts with
# their authors, and it starts from the default model's network.
task: verification
model:
  name: evidence
train:
  learning_rate: 5.0e-4
  warmup: 0.05
  weight_decay: 0.05
  clip: 2
  # This counts episodes. They differ in size, so each takes a pass of its own.
  batch_size: 1
  micro_batch_size: 1
  max_steps: 400
  # Validation has no reference, so it cannot tell which checkpoint is the best with one.
  validate_every: 1000000
