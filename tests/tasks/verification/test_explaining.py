import re
from dataclasses import replace

import numpy as np
import pytest

from raypan.core.ensemble import packed
from raypan.core.model import as_json
from raypan.core.predictor import Predictor
from raypan.storage.uri import Uri
from raypan.tasks.verification.models.fusion import BLEND, Fusion, FusionSettings
from raypan.tasks.verification.stylometry.ngram_model import NgramDecoder
from raypan.tasks.verification.stylometry.ngrams import BLOCKS, hashed
from raypan.tasks.verification.stylometry.vocabulary import Vocabulary
from raypan.text.folding import clean
from tests import corpora, trained

FIRST, SECOND = corpora.prose(50, 0, 500), corpora.prose(51, 0, 500)


def load(name):
    return Predictor.load(Uri.of(trained.folder(f"verification/{name}")))


def test_every_spelling_hashes_back_to_its_ngram():
    text = clean("In 1984, Zoë didn't wait... She ran -- far; the Dog ran too!! So did the cat.")
    vocabulary = Vocabulary.fit([text, text])
    vocabulary = replace(vocabulary, common=vocabulary.common[:4])
    speller, kinds = NgramDecoder(vocabulary, [text]), set()
    for column in np.flatnonzero(speller.counts[0]):
        kind, spelling = speller.spell(column)
        again = hashed(spelling.replace("_", "rare"), vocabulary.common)
        assert vocabulary.ngrams[column] in again[vocabulary.blocks[column]], (kind, spelling)
        kinds.add(kind)
    assert kinds == {block.kind for block in BLOCKS}


def test_a_habit_speaks_for_one_author_only_if_both_texts_have_it():
    model, habit = load("stylometric").model, " perhaps" * 60

    def weight(first, second):
        found = model.explain(first, second)
        assert sum(abs(each.weight) for each in found) <= 1
        return sum(each.weight for each in found if re.search("erh|rha|hap", each.spelling))

    without = SECOND.replace("erhaps", "")
    assert weight(FIRST + habit, without + habit) > 0 > weight(FIRST + habit, without)


def test_the_letters_of_one_word_are_not_shown_unless_it_is_known_to_be_common():
    shared = " perhaps" * 60
    found = load("tetragram").model.explain(FIRST + shared, SECOND + shared)
    assert found and not [each for each in found if re.search("erh|rha|hap", each.spelling)]


def test_rates_are_uses_in_a_thousand_characters():
    found = load("stylometric").model.explain(FIRST, SECOND)
    words = [each for each in found if each.kind == "word" and each.spelling.isalpha()]
    assert words
    for each in words:
        uses = re.findall(r"\w+", FIRST.lower()).count(each.spelling)
        assert each.first == pytest.approx(1000 * uses / len(clean(FIRST)))


def test_a_fusion_explains_through_the_members_that_count_and_can():
    members = [load(name) for name in ("stylometric", "tetragram", "compression")]
    blend = {"screen": {"scripts": ["Latin"], "shortest": 1}, "weights": [2, 0, 1], "intercept": 0}
    fusion = Fusion(FusionSettings(name="fusion"), {**packed(members), BLEND: as_json(blend)})
    ours, theirs = fusion.explain(FIRST, SECOND), members[0].model.explain(FIRST, SECOND)
    assert [each.spelling for each in ours] == [each.spelling for each in theirs]
    assert [each.weight for each in ours] == pytest.approx([each.weight for each in theirs])
    assert members[2].model.explain(FIRST, SECOND) == []
