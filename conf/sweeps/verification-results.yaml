# Our verifiers at full size. `siamese` wants a GPU.
#   raypan sweep sweeps/verification-results corpus=FOLDER
variables:
  corpus: null  # The folder that holds train, validation and test, with no author in two of them.
settings:
  data: {train: "${corpus}/train", validation: "${corpus}/validation", test: "${corpus}/test"}
grid:
  system:
    stylometric: {recipe: verification/stylometric}
    fusion: {recipe: verification/fusion}
    siamese: {recipe: verification/siamese}
