# The comparison of four verifiers by Ordoñez, Rivera Soto and Chen (2020). It trains the paper's
# two models and PAN's two baselines under two splits: the paper's main one, and the one in which no
# (author, fandom) combination is on both sides. The published figures are PAN 2020's overall score,
# which raypan calls overall_2020.
#   raypan sweep sweeps/verification-paper data.train=pan20-large [data.test=pan20-test]
grid:
  system:
    tetragram: {recipe: verification/tetragram}
    compression: {recipe: verification/compression}
    charcnn: {recipe: verification/charcnn}
    longformer: {recipe: verification/longformer}
  data.split.method: [paper, author-fandom]
measure: overall_2020
published:
  longformer / paper: 0.963
  longformer / author-fandom: 0.936
