# Combines several verifiers with a logistic regression. The regression is fitted on data that the
# members did not train on. A member is either a classical recipe, which the fusion fits itself, or
# the folder or URI of a trained model. data.train must be data that no trained member has seen.
task: verification
model:
  name: fusion
  members: [verification/stylometric, verification/tetragram]
  holdout: 0.25
  refit: true
calibration:
  enabled: true
