import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import SVC

from raypan.core.scores import logit
from raypan.corpus.records import Record
from raypan.tasks.style_change import kernel
from raypan.tasks.style_change.boundaries import adjacent
from raypan.tasks.style_change.models.tfidf_svc import probabilities
from raypan.tasks.style_change.paragraph_features import STOP_WORDS, Featurizer, counts
from tests import corpora
from tests.fitting import fit, values


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    root = tmp_path_factory.mktemp("svc")
    return corpora.load("style-change", corpora.write_documents(root / "in", 40), root / "staged")


def dense(vectors):
    return np.hstack([vectors.wide.toarray(), vectors.narrow])


def test_the_five_counts():
    text = "Who? It's me (isn\N{RIGHT SINGLE QUOTATION MARK}t it)... 'tis"
    assert counts([text, ""]).tolist() == [[1, 3, 3, 2, 6], [0] * 5]


def test_terms_are_scikit_learns_tf_idf_without_stop_words(corpus):
    pairs = adjacent(corpus.read())
    theirs = TfidfVectorizer(stop_words=sorted(STOP_WORDS))
    theirs.fit({text for pair in pairs for text in pair})
    new = [*pairs[:5], ("The HOUSE, the house: a man's road", "unheard of"), ("", "door")]
    expected = np.hstack([theirs.transform(side).toarray() for side in zip(*new, strict=True)])
    assert len(STOP_WORDS) == 179
    assert Featurizer.fit(pairs).vectors(new).wide.toarray() == pytest.approx(expected)


@pytest.mark.parametrize(("c", "weights"), [(1, "balanced"), (5, None)])
def test_the_stored_kernel_decides_as_scikit_learns_svc(corpus, monkeypatch, c, weights):
    monkeypatch.setattr(kernel, "_ENTRIES_IN_A_BLOCK", 700)
    pairs = adjacent(corpus.read())
    featurizer = Featurizer.fit(pairs)
    theirs = SVC(C=c, class_weight=weights).fit(dense(featurizer.vectors(pairs)), corpus.labels)
    new = [Record(None, [corpora.prose(n // 2 % 4, n, 30) for n in range(40)])]
    expected = theirs.decision_function(dense(featurizer.vectors(adjacent(new))))
    ours = fit("style-change/tfidf-svc", corpus, f"model.c={c}", f"model.balanced={bool(weights)}")
    assert logit(values(ours, new)) == pytest.approx(expected, abs=5e-3)


def test_the_slightest_positive_decision_is_a_change():
    changes = probabilities(np.array([-900, -1e-20, 0, 1e-20, 900])) > 0.5
    assert changes.tolist() == [False, False, False, True, True]
