# The mean of trained models' probabilities. Name them: model.members=[document/model,nli/model].
# Only the calibration and the threshold are fitted, on data that the members must not have seen.
task: style-change
model:
  name: average
calibration:
  enabled: true
