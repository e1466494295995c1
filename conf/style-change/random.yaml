# The random baseline of Kucukkaya, Sahin and Toraman (2023). As published, it answers 0 or 1 at
# each boundary with equal chances. We chose to derive the draws from `seed` and the document's
# text, so that every run gives the same answers.
task: style-change
model:
  name: random
