# PAN's tetragram baseline, as published: the cosine of TF-IDF vectors, rescaled by the two
# thresholds that give the best overall score on the training pairs. Between them it gives no
# answer. It is not calibrated.
task: verification
model:
  name: tetragram
  vocabulary: 3000
  # Our choice: PAN fits on every pair, which takes too much memory for its large corpus.
  sample: 5000
