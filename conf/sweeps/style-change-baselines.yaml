# The two baselines of Kucukkaya, Sahin and Toraman (2023), on PAN 2023's three levels. The table
# shows each result beside the published validation figure.
#   raypan sweep sweeps/style-change-baselines pan23=FOLDER
variables:
  pan23: null  # The folder with easy, medium and hard, each of which has train and validation.
grid:
  system:
    random: {recipe: style-change/random}
    tfidf-svc: {recipe: style-change/tfidf-svc}
  level:
    easy: {data: {train: "${pan23}/easy/train", validation: "${pan23}/easy/validation"}}
    medium: {data: {train: "${pan23}/medium/train", validation: "${pan23}/medium/validation"}}
    hard: {data: {train: "${pan23}/hard/train", validation: "${pan23}/hard/validation"}}
published:
  random / easy: 0.401
  random / medium: 0.504
  random / hard: 0.505
  tfidf-svc / easy: 0.551
  tfidf-svc / medium: 0.615
  tfidf-svc / hard: 0.531
