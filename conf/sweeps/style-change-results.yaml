# raypan's own style-change models at base size, for a GPU. The best checkpoint is chosen on a tenth
# of the training documents. PAN's validation set serves as `data.test`, so it has no effect on
# training.
#   raypan sweep sweeps/style-change-results pan23=FOLDER
variables:
  pan23: null  # The folder with easy, medium and hard, each of which has train and validation.
settings:
  data.split.fraction: 0.1
grid:
  system:
    nli: {recipe: style-change/nli-stable, calibration.enabled: true}
    document: {recipe: style-change/document, calibration.holdout: null}
  level:
    easy: {data: {train: "${pan23}/easy/train", test: "${pan23}/easy/validation"}}
    medium: {data: {train: "${pan23}/medium/train", test: "${pan23}/medium/validation"}}
    hard: {data: {train: "${pan23}/hard/train", test: "${pan23}/hard/validation"}}
