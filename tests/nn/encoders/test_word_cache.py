import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer

from raypan.nn.encoders import word_cache
from tests import backbones, corpora

PIECES = [*" \n\t\r\x0b\x1c\x85\xa0\u2028\u3000\u200b\u0301\0!.7é中😀", "  ", "the", "'s", "old"]


def tokenizer_of(kind):
    return Tokenizer.from_str(backbones.definition(kind))


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_it_gives_the_ids_of_the_whole_text(kind):
    tokenizer = tokenizer_of(kind)
    tokenizer.add_tokens([AddedToken("  ", normalized=False)])  # As ModernBERT has.
    assert word_cache.suits(json.loads(tokenizer.to_str()))
    cache = word_cache.WordCache(tokenizer)

    @settings(max_examples=300, derandomize=True, deadline=None)
    @given(st.lists(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), max_size=3))
    def check(texts):
        expected = tokenizer.encode_batch(texts, add_special_tokens=False)
        assert [ids.tolist() for ids in cache.encode(texts)] == [each.ids for each in expected]

    check()


def test_it_does_not_suit_tokens_that_may_reach_across_words():
    assert not word_cache.suits(json.loads(backbones.definition("deberta-v2")))
    for token in AddedToken("New York"), AddedToken("end", rstrip=True):
        tokenizer = tokenizer_of("roberta")
        tokenizer.add_tokens([token])
        assert not word_cache.suits(json.loads(tokenizer.to_str()))


def test_a_full_cache_starts_again(monkeypatch):
    monkeypatch.setattr(word_cache, "_MOST_BYTES", 1000)
    tokenizer = tokenizer_of("roberta")
    cache, text = word_cache.WordCache(tokenizer), corpora.prose(0, 0, 100)
    cache.encode([" ".join(map(str, range(1000)))])
    assert cache.encode([text])[0].tolist() == tokenizer.encode(text, add_special_tokens=False).ids
    assert len(cache._ids) <= 100
