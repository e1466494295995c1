# The trees, with the cosines of a small English sentence encoder beside their own. The encoder is
# downloaded but not trained, so this takes minutes on a CPU, where fine-tuning takes hours.
extends: style-change/trees
model:
  encoder: hf://sentence-transformers/all-MiniLM-L6-v2
