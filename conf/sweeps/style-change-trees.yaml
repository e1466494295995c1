# The `trees` recipe on each level of one year of PAN, on a CPU. It stops boosting, calibrates and
# chooses its threshold within the training documents, so the validation set is only measured.
#   raypan sweep sweeps/style-change-trees pan=FOLDER
recipe: style-change/trees
variables:
  pan: null  # The folder with easy, medium and hard, each of which has train and validation.
grid:
  level:
    easy: {data: {train: "${pan}/easy/train", validation: "${pan}/easy/validation"}}
    medium: {data: {train: "${pan}/medium/train", validation: "${pan}/medium/validation"}}
    hard: {data: {train: "${pan}/hard/train", validation: "${pan}/hard/validation"}}
