# Boosted trees over the paragraphs' habits and similarities, and the document's context. It trains
# on a CPU in minutes, downloads nothing, and takes all its features from the training documents.
# It fits its own calibration and threshold, out of fold. To stack trained models into it, add
# model.members=[A,B], and give it documents that they did not train on.
task: style-change
model:
  name: trees
  trees: 1500
  learning_rate: 0.06
  leaves: 24
