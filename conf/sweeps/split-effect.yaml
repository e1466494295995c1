# Measures how much a validation result overstates the result on unseen authors. Each model trains
# under the split of Ordoñez, Rivera Soto and Chen (2020), which has the same authors on both sides,
# and under a split by author. TEST must have authors that are not in TRAIN.
#   raypan sweep sweeps/split-effect data.train=TRAIN data.test=TEST
grid:
  system:
    stylometric: {recipe: verification/stylometric}
    charcnn: {recipe: verification/charcnn}
    longformer: {recipe: verification/longformer}
  data.split.method: [paper, authors]
