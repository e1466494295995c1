# The second paper's random baseline, as published: 0 or 1 at each boundary, with equal chances.
# Our choice: the draws follow from `seed` and the document's text, so every run repeats them.
task: style-change
model:
  name: random
