# The first paper's comparison (Ordoñez, Rivera Soto and Chen): its two models and PAN's two
# baselines, under its main split and under the one with no (author, fandom) on both sides.
#   raypan sweep sweeps/verification-paper data.train=pan20-large [data.test=pan20-test]
grid:
  system:
    tetragram: {recipe: verification/tetragram}
    compression: {recipe: verification/compression}
    charcnn: {recipe: verification/charcnn}
    longformer: {recipe: verification/longformer}
  data.split.method: [paper, author-fandom]
published:
  longformer / paper: 0.963
  longformer / author-fandom: 0.936
