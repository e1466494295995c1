import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from markupsafe import escape
from scipy import sparse

from raypan.core import seen_records
from raypan.core.metadata import ModelMetadata
from raypan.core.predictor import Predictor
from raypan.core.scores import logit
from raypan.corpus.records import Record
from raypan.storage.uri import Uri
from raypan.tasks.style_change.task import macro_f1
from raypan.tasks.style_change.trees import readability, stacking
from raypan.tasks.style_change.trees.context import Boundaries
from raypan.tasks.style_change.trees.counts import Counts
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from tests import corpora, published
from tests.fitting import fit, values

RECIPE, QUICK = "style-change/trees", ("model.trees=30", "model.learning_rate=0.3")
CYRILLIC = str.maketrans({code: code - ord("a") + 0x430 for code in range(ord("a"), ord("z") + 1)})


def documents(root, seed, count=90, table=None):
    folder = corpora.write_documents(root / f"given-{seed}", count, seed, words=60)
    for file in folder.glob("problem-*") if table else ():
        file.write_text(file.read_text().lower().translate(table))
    return corpora.load("style-change", folder, root / f"staged-{seed}")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("trees")


@pytest.fixture(scope="module")
def unseen(root):
    return documents(root, 1)


@pytest.fixture(scope="module")
def folder(root):
    fitted = fit(RECIPE, documents(root, 0), *QUICK)
    replace(fitted, calibration=fitted.model.own_calibration()).save(Uri.of(root / "model"))
    return root / "model"


@pytest.fixture(scope="module")
def model(folder):
    return Predictor.load(Uri.of(folder))


def longest(corpus):
    return max(corpus.read(), key=lambda each: (len(set(each.labels)), len(each.texts))).texts


def f1(predictor, corpus):
    return macro_f1(corpus.labels, values(predictor, corpus.read()) > 0.5)


def test_its_folder_is_calibrated_holds_no_pickle_and_finds_changes(folder, model, unseen):
    assert {file.suffix for file in folder.iterdir()} == {".json", ".safetensors", ".md"}
    assert model.is_calibrated and f1(model, unseen) > 0.85


def test_it_learns_another_script(tmp_path):
    fitted = fit(RECIPE, documents(tmp_path, 0, table=CYRILLIC), *QUICK)
    assert f1(fitted, documents(tmp_path, 1, table=CYRILLIC)) > 0.85


def check_documents_are_scored_alone(model, unseen):
    odd = ["One paragraph."], ["", " "], ["a" * 20_000, "\u732b" * 40, "!", "!"]
    records = [*unseen.read()[:12], *(Record(None, texts) for texts in odd)]
    alone = [values(model, [each]) for each in records]
    order = seeded_rng("order").permutation(len(records))
    together = model.predict(model.without_weights().encode([records[n] for n in order])).values
    assert together == pytest.approx(np.concatenate([alone[n] for n in order]), abs=1e-6)


def test_a_score_depends_on_its_document_alone(model, unseen):
    check_documents_are_scored_alone(model, unseen)


def test_a_seam_is_the_last_sentence_before_a_boundary_and_the_first_after_it():
    texts = ["One. Two more!", "Three of them. Four.", "A new document.", "And its very end. ."]
    seams = Counts.of_seams(texts, Boundaries([2, 2]).left)
    expected = Counts.of(["Two more!", "Three of them.", "A new document.", "And its very end."])
    assert seams.marks == expected.marks


def test_it_finds_a_change_that_only_the_seam_shows(tmp_path):
    train, test = (
        corpora.load("style-change", corpora.write_seams(tmp_path / n, 120, n), tmp_path / f"{n}s")
        for n in "ab"
    )
    without = fit(RECIPE, train, *QUICK, "model.seams=false")
    assert f1(without, test) < 0.7 < 0.95 < f1(fit(RECIPE, train, *QUICK), test)


def test_readability_counts_words_and_sentences():
    (found,) = readability.measures(["I don't know. it is Wonderful, 12!"])
    lengths = [1, 5, 4, 2, 2, 9, 2]
    words = [2, 3.5, 3, 4, 25 / 7, np.std(lengths), 1 / 7, 0.5, 4 / 7]
    indices = [3.5 + 100 / 7, 1.75 + 4.71 * 25 / 7]
    assert found == pytest.approx([*words, *indices, 2, 2 / 34, 2 / 34, 0.5, 0])


def test_quotation_marks_are_curly_straight_or_absent():
    found = Counts.of(["It\u2019s \u201cso\u201d, ain't it", 'It is "so"', "It is so"])
    assert found.quotes.tolist() == [1, -1, 0]


def test_context_stays_inside_a_document():
    found = Boundaries([3, 1, 2]).around(np.array([1.0, 3.0, 7.0]))
    expected = [[1, np.nan, 3, 2, -1, 0], [3, 1, np.nan, 2, 1, 1], [7, np.nan, np.nan, 7, 0, 0]]
    np.testing.assert_array_equal(found, expected)


def test_a_term_is_exclusive_if_no_third_paragraph_of_its_document_has_it():
    vectors = sparse.csr_array([[0.6, 0.8, 0], [0.6, 0.8, 0], [0, 0.6, 0.8], [1, 0, 0], [1, 0, 0]])
    expected = [[0.36, 0.64, 1, 1, 2], [0, 0.48, 0.64, 0.36, 1], [1, 0, 1, 1, 1]]
    np.testing.assert_allclose(Boundaries([3, 2]).overlaps(vectors), expected, atol=1e-9)


def test_segment_says_what_marks_each_boundary(folder, unseen, raypan):
    Path("a.txt").write_text("\n\n".join(longest(unseen)))
    found = json.loads(raypan("segment", "-m", folder, "a.txt", "--json", "--html", "a.html").out)
    boundaries, page = found["boundaries"], Path("a.html").read_text()
    least, *_, most = sorted(boundaries, key=lambda each: each["probability"])
    assert sum(least["signs"].values()) < 0 < sum(most["signs"].values())
    assert "For a change: " in page and "Against: " in page
    assert all(str(escape(sign)) in page for each in boundaries for sign in each["signs"])


def test_a_stack_is_as_good_as_its_member_and_keeps_it(folder, model, unseen, tmp_path):
    few = documents(tmp_path, 2, 40)
    fit(RECIPE, few, *QUICK, f"model.members=[{folder}]").save(Uri.of(tmp_path / "stack"))
    stack = Predictor.load(Uri.of(tmp_path / "stack"))
    assert f1(stack, unseen) > f1(model, unseen) - 0.03

    record = Record(None, longest(unseen))
    log_odds = stack.calibration.raw_log_odds(values(stack, [record]))
    (member,), weights = stack.model.members, stack.model.read_json("trees.json")["blend"][1:-1]
    near = Boundaries([len(record.texts)]).near(logit(values(member, [record])))
    expected = np.nan_to_num(near) @ weights
    member.model.predict = lambda encoded: pytest.fail("the member ran again")
    found = [each.get("the member models") for each in stack.model.signs(record.texts, log_odds)]
    named = [number for number, each in enumerate(found) if each]
    assert named and [found[n] for n in named] == pytest.approx(expected[named], abs=0.01)


@pytest.mark.parametrize("lists_them", [False, True])
def test_a_member_that_trained_on_all_documents_is_refused(model, unseen, tmp_path, lists_them):
    trained = ModelMetadata(data={"train": unseen.fingerprint()})
    if lists_them:
        trained = ModelMetadata(trained_on=seen_records.describe(unseen))
    replace(model, metadata=trained).save(Uri.of(tmp_path / "member"))
    with pytest.raises(UserError, match="did not train on"):
        fit(RECIPE, unseen, f"model.members=[{tmp_path / 'member'}]")


def test_the_blend_is_fitted_only_where_no_member_trained(model, unseen):
    first, second = (np.arange(len(unseen)) % 4 == each for each in (0, 1))
    parent = seen_records.describe(unseen.subset(first))
    child = ModelMetadata(trained_on=seen_records.describe(unseen.subset(second), [parent, None]))
    fresh = stacking.unseen_by({"child": replace(model, metadata=child)}, unseen, [None])
    assert fresh.tolist() == (~first & ~second).tolist()


@pytest.mark.slow
def test_an_encoder_is_read_and_kept_in_the_folder(unseen, tmp_path):
    published.encoder(tmp_path / "encoder")
    given = documents(tmp_path, 0), *QUICK, f"model.encoder={tmp_path / 'encoder'}"
    fit(RECIPE, *given).save(Uri.of(tmp_path / "model"))
    shutil.rmtree(tmp_path / "encoder")
    model = Predictor.load(Uri.of(tmp_path / "model"))
    assert f1(model, unseen) > 0.85
    log_odds = np.zeros(len(longest(unseen)) - 1)
    assert len(model.model.signs(longest(unseen), log_odds)) == len(log_odds)
    check_documents_are_scored_alone(model, unseen)
    encoded = model.model.encode(unseen.read())
    shuffled = replace(encoded, for_encoder=encoded.for_encoder[::-1])
    assert not np.allclose(model.model.predict(shuffled), model.model.predict(encoded))


def test_a_trained_model_is_no_encoder(folder, unseen):
    with pytest.raises(UserError, match="not a published encoder"):
        fit(RECIPE, unseen, f"model.encoder={folder}")


def test_too_few_boundaries_are_refused(tmp_path):
    with pytest.raises(UserError, match="need 30 boundaries of each kind"):
        fit(RECIPE, documents(tmp_path, 0, 8))
