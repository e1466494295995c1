# Several verifiers under one regression, which is fitted on data that they did not train on.
# A member is a classical recipe, which is fitted here, or a trained model's folder or URI.
# When every member is trained already, data.train must be data that none of them has seen.
task: verification
model:
  name: fusion
  members: [verification/stylometric, verification/tetragram]
  holdout: 0.25
  refit: true
calibration:
  enabled: true
