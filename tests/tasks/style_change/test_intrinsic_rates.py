"""The stated rate of false alarms, on real texts that the model was not fitted on."""

import numpy as np
import pytest

from benchmarks.common import splices
from raypan.analysis.segmentation import segment
from raypan.core.adaptation import adapted_to
from raypan.core.defaults import default_segmenter
from tests.real import corpus

pytestmark = pytest.mark.slow


def genre(name):
    return splices.genre(corpus("genres").parent, name)


def posts(count):
    return list(splices.joined(splices.works(corpus("blogs/test")), count, [2, 4, 10]))


def predictor_for(name, has_reference):
    alone, reference = default_segmenter(), genre(name).reference
    return adapted_to(alone, [(each, None) for each in reference]) if has_reference else alone


@pytest.mark.parametrize("has_reference", [False, pytest.param(True, marks=pytest.mark.deployment)])
@pytest.mark.parametrize("name", ["mail", "blogs"])
def test_one_authors_joined_pieces_keep_the_stated_rate(name, has_reference):
    documents = posts(120) if name == "blogs" else splices.singles(genre(name), 120)
    model = predictor_for(name, has_reference).model
    found = [model.find(each.parts) for each in documents]
    stated = sum(each.evidence.false_alarm_rate for each in found if each.evidence)
    # A sample this small may lie two standard deviations above the rate that it was drawn at.
    assert sum(len(each.passages) > 1 for each in found) <= stated + 2 * np.sqrt(stated)


def test_how_posts_are_joined_changes_no_verdict():
    predictor = default_segmenter()
    for document in posts(12):
        texts = (joint.join(document.parts) for joint in ("\n\n", "\n", " "))
        results = [segment(predictor, "posts", each) for each in texts]
        assert len({(each.verdict, each.evidence) for each in results}) == 1


def share_mixed(predictor, documents):
    return np.mean([len(predictor.model.find([each.text]).passages) > 1 for each in documents])


@pytest.mark.parametrize(
    ("name", "has_reference", "least"),
    [
        pytest.param("fanfic-en", False, 0.85, marks=pytest.mark.deployment),
        pytest.param("fanfic-en", True, 0.85, marks=pytest.mark.deployment),
        ("essays-nl", True, 0.75),
    ],
)
def test_two_authors_of_prose_are_found_and_one_is_left_alone(name, has_reference, least):
    predictor, kind = predictor_for(name, has_reference), genre(name)
    assert share_mixed(predictor, splices.spliced(kind, 200, ["middle"])) >= least
    assert share_mixed(predictor, splices.singles(kind, 500)) <= 0.05
