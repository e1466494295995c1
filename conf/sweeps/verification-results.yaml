# raypan's own verifiers at full size. Use a GPU for siamese.
#   raypan sweep sweeps/verification-results corpus=FOLDER
variables:
  corpus: null  # The folder with train, validation and test. No author may be in two of them.
settings:
  data: {train: "${corpus}/train", validation: "${corpus}/validation", test: "${corpus}/test"}
grid:
  system:
    stylometric: {recipe: verification/stylometric}
    fusion: {recipe: verification/fusion}
    siamese: {recipe: verification/siamese}
