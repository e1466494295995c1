# Compares the document and nli models with the same small backbone, learning rate and number of
# steps. The batch sizes give nli at least as many tokens in a step as document, padding included.
# Checkpoints and thresholds are chosen on a tenth of the training documents. PAN's validation sets
# serve as `data.test`, so they have no effect on training.
#   raypan sweep sweeps/document-against-nli pan23=FOLDER pan25=FOLDER
variables:
  pan23: null  # Each of these two folders has medium/train and medium/validation.
  pan25: null
settings:
  model.backbone: google/bert_uncased_L-2_H-128_A-2
  data.split.fraction: 0.1
  train: {max_steps: 1000, validate_every: 500, learning_rate: 3.0e-4}
  calibration: {enabled: true, holdout: null}
grid:
  run:
    document-2023:
      recipe: style-change/document
      data: {train: "${pan23}/medium/train", test: "${pan23}/medium/validation"}
    nli-2023:
      recipe: style-change/nli-stable
      train.batch_size: 16
      data: {train: "${pan23}/medium/train", test: "${pan23}/medium/validation"}
    document-2025:
      recipe: style-change/document
      model.max_tokens: 256  # Sentences are short, so a batch can hold more documents instead.
      train.batch_size: 14
      data: {train: "${pan25}/medium/train", test: "${pan25}/medium/validation"}
    nli-2025:
      recipe: style-change/nli-stable
      train.batch_size: 40
      data: {train: "${pan25}/medium/train", test: "${pan25}/medium/validation"}
