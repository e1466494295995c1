# Our CPU verifier: word, punctuation and character n-gram frequencies under a learned metric.
task: verification
model:
  name: stylometric
  shortest: 400
  sample: 4000
calibration:
  enabled: true
