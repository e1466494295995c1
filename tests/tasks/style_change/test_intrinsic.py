import unicodedata
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.core.adaptation import adapted_to
from raypan.core.defaults import default_segmenter
from raypan.tasks.style_change.intrinsic.stream import Stream
from raypan.utils.errors import UserError
from tests.essays import paragraphs, reference, text

MODEL = default_segmenter().model
GEORGIAN = {ord("a") + n: 0x10D0 + n for n in range(26)}


def adapted(texts):
    return adapted_to(default_segmenter(), [(each, None) for each in texts])


@pytest.fixture(scope="module")
def fitted():
    return adapted(reference())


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
    ("document", "remark"),
    [
        (paragraphs(1, count=40), "much longer"),
        ([each.translate(str.maketrans("aeiot", "yuaex")) for each in paragraphs(1)], "few words"),
    ],
)
def test_a_document_unlike_the_reference_is_judged_without_it(fitted, document, remark):
    found = fitted.model.find(document)
    assert remark in found.remark and found.evidence == MODEL.find(document).evidence


def test_a_reference_in_another_script_gives_that_script_a_verdict():
    model = adapted(each.lower().translate(GEORGIAN) for each in reference(20)).model
    mixed = text(paragraphs(1), paragraphs(2)).lower().translate(GEORGIAN)
    assert len(model.find(mixed.split("\n\n")).passages) == 2


def test_too_small_a_reference_is_refused():
    with pytest.raises(UserError, match=r"it takes 20 .* and 19 of the 21"):
        adapted([*reference(19), *reference(1), "A note."])
