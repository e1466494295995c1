"""The default model on real text whose subject, genre or reference misleads."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import raypan
from benchmarks.accuracy.genres import adapted, figures, flawed, ratios
from benchmarks.common.problems import by_name, read
from raypan.core.defaults import default_verifier
from raypan.core.scores import TOO_CLOSE, UNFAMILIAR
from tests import real

pytestmark = pytest.mark.slow


@cache
def problems(name, count=240):
    found = read(real.corpus(name))
    return found.subset(np.arange(len(found.pairs)) < count)


def measured(found):
    return figures(found.labels, ratios(adapted(default_verifier(), found.reference), found))


@pytest.mark.parametrize(("name", "least"), [("essays-nl", 0.92), ("fanfic-fr", 0.84)])
def test_a_corpus_that_it_never_saw(name, least):
    area, cost, accused, *_ = measured(problems(f"genres/{name}"))
    assert (area > least, cost < 0.75, accused <= 0.01) == (True, True, True)


def test_two_pupils_on_one_prompt_are_not_one_author():
    _, cost, accused, cleared, _ = measured(problems("confounds/learners-new-prompt"))
    assert (cost < 1, accused <= 0.01, cleared <= 0.03) == (True, True, True)


@pytest.mark.parametrize(("name", "other"), [("fanfic-en", "forum"), ("blogs", "mail")])
def test_a_wrong_reference_accuses_nobody(name, other):
    wrong = replace(problems(f"genres/{name}"), reference=problems(f"genres/{other}").reference)
    _, cost, accused, *_ = measured(wrong)
    assert (cost < 1, accused <= 0.02) == (True, True)


def test_a_flawed_reference_of_the_right_kind_misleads_little():
    sets = {name: problems(f"genres/{name}", 600) for name in ("mail", "fanfic-en")}
    for name, found in flawed(sets):
        _, cost, accused, cleared, _ = measured(
            found.subset(np.arange(len(found.pairs)) % 3 == 0) if found.authors else found
        )
        assert (cost < 1.05, accused <= 0.02, cleared <= 0.03) == (True, True, True), name


@pytest.mark.parametrize("name", ["confounds/learners-same-prompt", "genres/blogs"])
def test_without_a_reference_it_seldom_clears_the_true_author(name):
    found = problems(name)
    assert figures(found.labels, ratios(default_verifier(), found))[-1] <= 0.1


def test_an_answer_says_when_the_reference_does_not_fit():
    fiction, forum = problems("genres/fanfic-en"), problems("genres/forum")
    right, wrong = (raypan.load().adapt(each.reference) for each in (fiction, forum))

    def said(model):
        answers = [model.compare(*pair) for pair in fiction.pairs[:20]]
        return sum("does not fit the reference" in " ".join(each.warnings) for each in answers)

    assert (said(right) <= 3, said(wrong) >= 17) == (True, True)
    frame = pd.DataFrame(fiction.pairs[:60], columns=["text1", "text2"])
    for model, reason in (right, TOO_CLOSE), (wrong, UNFAMILIAR):
        answers = model.score(frame)
        assert answers["reason"].notna().tolist() == (answers["value"] == 0.5).tolist()
        assert answers["reason"].mode()[0] == reason


def test_no_word_of_the_subject_is_shown_as_evidence():
    found = problems("confounds/learners-same-prompt")
    model = raypan.load().adapt(found.reference)
    features = [each for pair in found.pairs[:12] for each in model.compare(*pair).features]
    shown = " ".join(each.spelling for each in features)
    assert len(features) > 100
    assert not [each for each in ("vacaci", "playa", "famos", "familia", "hotel") if each in shown]


def test_essays_are_not_grouped_by_their_prompt():
    found = problems("confounds/learners-new-prompt", 500)
    authors = [own for own in by_name(found).values() if own[1:]][:40]
    texts = {f"{n}/{k}": text for n, own in enumerate(authors) for k, text in enumerate(own)}
    groups = raypan.load().group(texts, reference=found.reference).groups
    who = ([each.split("/")[0] for each in ids] for ids in groups)
    joined = [one == other for own in who for n, one in enumerate(own) for other in own[:n]]
    assert joined.count(False) <= max(0.3 * len(joined), 1)


def test_a_reference_that_names_its_authors_gives_error_rates_on_them():
    found = problems("genres/fanfic-fr", 600)
    rates = raypan.load().compare(*found.reference[:2], reference=by_name(found)).error_rates
    assert rates.authors > 10 and min(rates.same.pairs, rates.different.pairs) > 100
    for own in rates.same, rates.different:
        assert own.right > 2 * own.wrong and own.error_rate < 0.2
