# Averages the probabilities of trained models. Name them with
# model.members=[document/model,nli/model]. Training fits only the calibration and the decision
# threshold, so give it data that the members have not seen.
task: style-change
model:
  name: average
calibration:
  enabled: true
