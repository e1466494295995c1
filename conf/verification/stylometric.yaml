# raypan's verifier for CPUs, which compares the frequencies of word, punctuation and character
# n-grams with learned weights.
task: verification
model:
  name: stylometric
  shortest: 400
  sample: 4000
calibration:
  enabled: true
