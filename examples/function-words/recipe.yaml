task: verification
model:
  name: function-words
  words: 150
calibration:
  enabled: true
