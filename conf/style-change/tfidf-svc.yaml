# The TF-IDF and support vector baseline of Kucukkaya, Sahin and Toraman (2023). As published, a
# paragraph's vector holds TF-IDF weights without NLTK's English stop words, and the counts of
# question marks, periods, apostrophes, parentheses and words. The vectors of two adjacent
# paragraphs are concatenated and go into a support vector classifier (SVC). The model is not
# calibrated: its value is the sigmoid of the SVC's decision function.
#
# The paper gives no further details. We kept scikit-learn's defaults for the TF-IDF, the RBF
# kernel, gamma and C. We then tried four variants: raw counts or standardised logarithms of them,
# each with and without class weights. For each PAN 2023 level, we fitted every variant on 5,000
# boundaries of the training documents, and measured it on a held-out fifth of those documents.
# Logarithms with class weights did best, or tied for best, on every level.
task: style-change
model:
  name: tfidf-svc
  c: 1.0
  balanced: true
  # Our choice, which limits the kernel matrix to 3.2 GB. Of PAN 2023's levels, only medium has more
  # training boundaries (28,216).
  sample: 20000
