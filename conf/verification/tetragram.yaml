# PAN's tetragram baseline, which takes the cosine of TF-IDF vectors of character 4-grams. As
# published, it rescales the cosine with the two thresholds that give the best overall score on the
# training pairs, and gives no answer between them. It is not calibrated.
task: verification
model:
  name: tetragram
  vocabulary: 3000
  # Our choice. PAN fits on every pair, which takes too much memory for its large corpus.
  sample: 5000
