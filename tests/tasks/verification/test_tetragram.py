import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from raypan.corpus.records import Record
from raypan.tasks.verification.baselines import tetragrams
from raypan.tasks.verification.models.tetragram import VOCABULARY, best_band, rescale
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from tests import corpora
from tests.fitting import fit

GRAMS = {"analyzer": "char", "ngram_range": (4, 4)}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    root = tmp_path_factory.mktemp("tetragram")
    corpus = corpora.load("verification", corpora.write_pairs(root / "in", 30), root / "staged")
    return corpus, fit("verification/tetragram", corpus, "model.vocabulary=200")


@pytest.mark.parametrize("seed", range(10))
def test_counts_and_the_commonest_agree_with_scikit_learn(seed):
    rng, alphabet = seeded_rng("grams", seed), "aaaAb  \n\tİ😀"
    sizes = [0, 3, 4, *rng.integers(40, size=300)]
    texts = ["".join(alphabet[n] for n in rng.integers(len(alphabet), size=size)) for size in sizes]
    theirs = CountVectorizer(**GRAMS)
    counts, names = theirs.fit_transform(texts).toarray(), theirs.get_feature_names_out()
    top = np.sort(np.argsort(-counts.sum(0), kind="stable")[:25])
    vocabulary = tetragrams.commonest(texts, 25)
    assert vocabulary == names[top].tolist()
    assert (tetragrams.count(texts, vocabulary) == counts[:, top]).all()


def test_vectors_are_scikit_learns_tf_idf(fitted):
    corpus, model = fitted[0], fitted[1].model
    vocabulary = model.read_json(VOCABULARY)
    theirs = TfidfVectorizer(vocabulary=vocabulary, **GRAMS).fit(corpus.store.texts(corpus.keys()))
    texts = [corpora.prose(50, 0), corpora.prose(51, 0), "zzzzz"]
    assert len(vocabulary) == 200
    expected = theirs.transform(texts).toarray()
    assert model.embed(model.encode_texts(texts)) == pytest.approx(expected, abs=1e-6)


def test_the_band_is_no_answer_and_the_rest_keeps_its_order():
    cosines = np.array([0, 0.2, 0.4, 0.41, 0.59, 0.6, 0.8, 1, np.nan])
    expected = [0, 0.245, 0.49, 0.5, 0.5, 0.51, 0.755, 1, 0.5]
    assert rescale(cosines, 0.4, 0.6) == pytest.approx(expected)


def test_the_band_covers_what_cannot_be_told_apart():
    cosines = np.repeat([0.1, 0.3, 0.3, 0.4, 0.4, 0.9], 10)
    low, high = best_band(np.repeat([0, 0, 1, 0, 1, 1], 10), cosines)
    assert low < 0.3 < 0.4 < high


def test_a_text_that_it_cannot_read_gets_no_answer(fitted):
    text = corpora.prose(0, 0)
    scores = fitted[1].score([Record(None, [text, other]) for other in ("abc", "zzzzz", text)])
    assert scores.values == pytest.approx([0.5, 0.5, 1], abs=1e-5)
    assert scores.reasons[0] == "text 2 has fewer than four characters"


def test_training_texts_without_a_tetragram_are_refused(tmp_path):
    rows = [{"text1": "a", "text2": "bc", "same": same} for same in (True, False)]
    file = corpora.write_jsonl(tmp_path / "short.jsonl", rows)
    with pytest.raises(UserError, match="too short"):
        fit("verification/tetragram", corpora.load("verification", file, tmp_path / "staged"))
