# PAN's compression baseline, which measures how well a character model of each text predicts the
# other. As published, the mean and the absolute difference of the two cross-entropies go into a
# logistic regression. There is no further calibration.
task: verification
model:
  name: compression
  order: 5
  band: 0.05
  # Our choice. PAN fits on every pair, but the regression has only three numbers to learn.
  sample: 2000
