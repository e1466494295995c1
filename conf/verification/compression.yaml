# PAN's compression baseline, as published: the mean and the absolute difference of two
# cross-entropies go into a logistic regression. It is not calibrated beyond that.
task: verification
model:
  name: compression
  order: 5
  band: 0.05
  # Our choice: PAN fits on every pair, but the regression has only three numbers to learn.
  sample: 2000
