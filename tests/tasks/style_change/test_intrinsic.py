import json
import tarfile
import unicodedata
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.core.adaptation import adapted_to
from raypan.core.defaults import default_segmenter
from raypan.core.predictor import Predictor
from raypan.core.segmenter import COEFFICIENTS
from raypan.storage.uri import Uri
from raypan.tasks.style_change.intrinsic.stream import Stream
from raypan.tasks.style_change.models.intrinsic import REFERENCE, Population
from raypan.utils.errors import UserError
from raypan.utils.notices import TextCode
from tests.essays import messages, paragraphs, reference, text

MODEL = default_segmenter().model
GEORGIAN = {ord("a") + n: 0x10D0 + n for n in range(26)}


def adapted(texts):
    return adapted_to(default_segmenter(), [(each, None) for each in texts])


@pytest.fixture(scope="module")
def fitted():
    return adapted(reference())


@pytest.fixture
def early(tmp_path):
    """What `raypan adapt -m intrinsic` stored in 0.1.0, for 20 made-up essays."""
    with tarfile.open(Path(__file__).with_name("intrinsic-0.1.0.tar.xz")) as archive:
        for name in archive.getnames():
            (tmp_path / name).write_bytes(archive.extractfile(name).read())
    return Predictor.load(Uri.of(tmp_path))


def test_a_stream_is_tokens_without_typography():
    stream = Stream.of("\u201cCaf\u00e9\u2026 \ufb01ne\u201d--No. 12b\u200b\n_x_")
    assert "".join(map(chr, stream.codes)) == "' cafe . fine ' - no . 12 b x "


@pytest.mark.parametrize("count", [4, 12, 60, 400])
def test_one_writer_is_not_flagged_and_two_are_at_any_length(count):
    first, second = paragraphs(1, count=count), paragraphs(2, count=count)
    alone = MODEL.find(first)
    assert alone.evidence.score < 0 and len(alone.passages) == 1 and alone.values.max() < 0.5
    both = MODEL.find(first[: count // 2] + second[count // 2 :])
    assert np.flatnonzero(both.values > 0.5).tolist() == [count // 2 - 1]


@pytest.mark.parametrize("writers", [[1, 2, 1], [1, 2, 3], [1, 2, 1, 2]])
def test_passages_of_one_writer_have_one_hand(writers):
    parts = [paragraphs(writer, n, 5 + n) for n, writer in enumerate(writers)]
    whole = [paragraph for part in parts for paragraph in part]
    found = MODEL.find(whole).passages
    assert [each.hand for each in found] == writers
    joined = "\n".join(whole)
    assert [joined[each.start : each.end].split("\n") for each in found] == parts


def test_a_change_inside_a_paragraph_is_put_at_its_sentence():
    first, second = " ".join(paragraphs(1)), " ".join(paragraphs(2, count=4))
    assert MODEL.find([f"{first} {second}"]).passages[1].start == len(first) + 1


def test_layout_and_typography_change_no_score():
    plain = [each.replace("ba", "b\u00e1") for each in paragraphs(1) + paragraphs(2)]
    other = " ".join(plain).replace("'", "\u2019").replace(",", " ,").replace(". ", ".  ")
    pieces = unicodedata.normalize("NFD", other).split("  ")
    assert MODEL.find(pieces).evidence == MODEL.find(plain).evidence


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        (["", ""], "too short"),
        (paragraphs(1, count=1) + paragraphs(2, count=1), "too short"),
        ([f"row {n}; {n * n}; 0.{n}" for n in range(300)], "numbers and symbols"),
        ([each.lower().translate(GEORGIAN) for each in paragraphs(1)], "script"),
        (["word " * 2**20], "over the limit"),
    ],
)
def test_it_says_when_it_cannot_tell(document, reason):
    found = MODEL.find(document)
    assert reason in found.reason and not found.passages and not found.evidence
    assert found.values.tolist() == [0.5] * (len(document) - 1)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 5) | st.text(max_size=9), st.integers(1, 5)), min_size=1))
def test_passages_cover_any_document_in_order(plan):
    document = []
    for n, (what, count) in enumerate(plan[:6]):
        document += paragraphs(what, n, count) if isinstance(what, int) else [what * 99] * count
    found = MODEL.find(document)
    assert len(found.values) == len(document) - 1 and np.isfinite(found.values).all()
    if not found.reason:
        joined = "\n".join(document)
        assert (len(found.passages) > 1) == (found.evidence.score > 0)
        assert found.passages[0].start == 0 and not joined[found.passages[-1].end :].strip()
        for before, after in pairwise(found.passages):
            assert before.start < before.end <= after.start and before.hand != after.hand
            assert not joined[before.end : after.start].strip()


def test_a_reference_sets_the_threshold_and_may_hold_the_document(fitted):
    own = [fitted.model.find(each.split("\n\n")).evidence for each in reference()]
    assert {(each.false_alarm_rate, each.reference_texts) for each in own} == {(0.05, 40)}
    assert sum(each.score > 0 for each in own) <= 2
    assert len(fitted.model.find(paragraphs(1) + paragraphs(2)).passages) == 2


def test_the_order_and_the_copies_of_a_reference_do_not_matter(fitted):
    assert adapted(reference()[::-1] + reference(3)).fingerprint() == fitted.fingerprint()


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (paragraphs(1, count=40), "much longer"),
        ([each.translate(str.maketrans("aeiot", "yuaex")) for each in paragraphs(1)], "few words"),
    ],
)
def test_a_document_unlike_the_reference_is_judged_without_it(fitted, document, words):
    found = fitted.model.find(document)
    assert words in str(found.warnings[0]) and found.evidence == MODEL.find(document).evidence


def test_a_reference_in_another_script_gives_that_script_a_verdict():
    model = adapted(each.lower().translate(GEORGIAN) for each in reference(20)).model
    mixed = text(paragraphs(1), paragraphs(2)).lower().translate(GEORGIAN)
    assert len(model.find(mixed.split("\n\n")).passages) == 2


def test_too_small_a_reference_is_refused():
    with pytest.raises(UserError, match=r"it takes 20 .* and 19 of the 21"):
        adapted([*reference(19), *reference(1), "A note."])


def test_a_change_in_messages_gets_no_verdict_and_its_place():
    document = messages(1) + messages(2)
    found = MODEL.find(document)
    assert found.reason.startswith("changes at paragraph 7, but it may be a string of messages")
    assert not found.passages and found.evidence.score <= 0 and set(found.values) == {0.5}
    assert found.parts[1].start == len("\n".join(messages(1))) + 1
    assert MODEL.find([" ".join(document)]).reason.startswith("changes, but")


def test_messages_without_a_change_get_a_verdict():
    found = MODEL.find(messages(1, count=12))
    assert not found.reason and len(found.passages) == 1


def test_only_a_reference_of_prose_lets_the_contrast_decide_alone(fitted):
    posts = adapted(text(messages(100 + n, count=10)) for n in range(20))
    own, other = (Population(**each.model.read_json(REFERENCE)) for each in (fitted, posts))
    assert own.least_prose is not None and not other.is_prose(5, 5000)
    usual = own.model_copy(update={"least_prose": -1.0, "lengths": (3000, 6000)})
    cases = (1, 9000), (-0.5, 5000), (-0.5, 9000), (-2, 5000)
    assert [usual.is_prose(*each) for each in cases] == [True, True, False, False]


def test_a_stored_model_is_scored_by_its_own_coefficients(fitted, tmp_path):
    fitted.save(Uri.of(tmp_path))
    assert (tmp_path / COEFFICIENTS).read_bytes() == MODEL.files[COEFFICIENTS]
    numbers = fitted.model.read_json(COEFFICIENTS)
    numbers["with_reference"]["contrast"]["constant"] -= 100
    files = {**fitted.model.files, COEFFICIENTS: json.dumps(numbers).encode()}
    mixed = paragraphs(1) + paragraphs(2)
    assert Predictor.load(Uri.of(tmp_path)).model.find(mixed).evidence.score > 0
    assert type(MODEL)(MODEL.settings, files).find(mixed).evidence.score < -50


def test_an_early_folder_keeps_the_scores_that_its_threshold_was_set_for(early):
    own = paragraphs
    documents = own(1, count=4), own(1, count=3) + own(2, count=3), own(1, count=12)
    found = [early.model.find(each) for each in documents]
    scores = [each.evidence.score for each in found]
    assert scores == pytest.approx([-4.4204, 1.8046, -5.9973], abs=1e-3)
    assert [each.evidence.reference_texts for each in found] == [20, 20, 0]
    assert [each.warnings for each in found[:2]] == [[], [TextCode.OUTDATED_SEGMENTER()]]
    assert found[1].passages[1:]


def test_an_early_folder_is_adapted_again_with_the_present_coefficients(early, fitted):
    again = adapted_to(early, [(each, None) for each in reference()])
    assert again.fingerprint() == fitted.fingerprint()
