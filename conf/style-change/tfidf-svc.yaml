# The second paper's classical baseline. Published: TF-IDF without NLTK's English stop words, the
# counts of question marks, periods, apostrophes, parentheses and words, two paragraphs' vectors
# end to end, and an SVC. It is not calibrated: a value is the sigmoid of the SVC's decision.
#
# The paper gives nothing more. We kept scikit-learn's defaults for the TF-IDF, the RBF kernel, its
# gamma and C, and tried four options: counts raw or as standardised logarithms, with or without
# class weights. Each was fitted on 5,000 boundaries of a PAN 2023 level's training documents and
# judged on a held-out fifth of those documents. Logarithms with weights did best, or tied, on each.
task: style-change
model:
  name: tfidf-svc
  c: 1.0
  balanced: true
  # Our choice: it holds the kernel to 3.2 GB. Of PAN 2023's levels only medium has more (28,216).
  sample: 20000
