# How much a split flatters: one model under each split, beside its score on unseen authors.
#   raypan sweep sweeps/split-effect data.train=TRAIN data.test=TEST
grid:
  system:
    stylometric: {recipe: verification/stylometric}
    charcnn: {recipe: verification/charcnn}
    longformer: {recipe: verification/longformer}
  data.split.method: [paper, authors]
