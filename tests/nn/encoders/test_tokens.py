import io
import json
from functools import cache

import numpy as np
import pytest
import sentencepiece
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from raypan.nn.encoders.backbone import BackboneSettings, fetch
from raypan.nn.encoders.tokens import Tokens
from raypan.utils.hashing import seeded_rng
from tests import backbones, corpora

METHODS = ["bert", "roberta", "deberta-v2"]  # WordPiece, BPE and Unigram.
LOOKS_SPECIAL = "the </s> man<s> [SEP] of[CLS]a <pad> [PAD] <mask> [MASK] [UNK] special [SEP]"


@cache
def tokens_of(kind):
    return Tokens(backbones.definition(kind).encode())


def whole(kind, text):
    return tokens_of(kind).of([text])[0].tolist()


@pytest.mark.parametrize("kind", backbones.KINDS)
def test_what_looks_like_a_special_token_stays_text(kind):
    plain = Tokenizer.from_str(backbones.definition(kind))
    special = set(plain.get_added_tokens_decoder())
    assert special & set(plain.encode(LOOKS_SPECIAL, add_special_tokens=False).ids)
    ids = whole(kind, LOOKS_SPECIAL)
    assert not special & set(ids)
    assert plain.decode(ids).replace(" ", "").lower() == LOOKS_SPECIAL.replace(" ", "").lower()


@pytest.mark.parametrize("kind", backbones.KINDS)
def test_a_pair_has_its_family_s_layout(kind):
    plain, tokens = Tokenizer.from_str(backbones.definition(kind)), tokens_of(kind)
    texts = corpora.prose(0, 1, 12), corpora.prose(1, 1, 9)
    pair, expected = tokens.pair(*tokens.of(texts)), plain.encode(*texts)
    assert pair["ids"].tolist() == expected.ids
    assert len(tokens.between) == (2 if kind in ("roberta", "longformer") else 1)
    assert tokens.single(tokens.of(texts)[0])["ids"].tolist() == plain.encode(texts[0]).ids
    if kind == "bert":
        assert pair["segments"].tolist() == expected.type_ids


@pytest.mark.parametrize(
    ("kind", "file"), [("deberta-v2", "spm.model"), ("big_bird", "spiece.model")]
)
def test_a_checkpoint_with_only_a_sentencepiece_model(kind, file, tmp_path):
    """As DeBERTa-v3 and BigBird are published."""
    backbones.tiny(kind, tmp_path)
    (tmp_path / "tokenizer.json").unlink()
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": False}))
    pieces = {
        "pad_piece": "[PAD]",
        "bos_piece": "[CLS]",
        "eos_piece": "[SEP]",
        "unk_piece": "[UNK]",
    }
    if kind == "big_bird":
        pieces = {"user_defined_symbols": ["[CLS]", "[SEP]", "[MASK]"]}
    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([LOOKS_SPECIAL[::-1], *(corpora.prose(w, 0) for w in range(8))]),
        model_writer=written,
        vocab_size=150,
        hard_vocab_limit=False,
        character_coverage=1.0,
        minloglevel=2,
        num_threads=1,
        pad_id=0,
        bos_id=1,
        eos_id=2,
        unk_id=3,
        **pieces,
    )
    (tmp_path / file).write_bytes(written.getvalue())
    tokens = Tokens(fetch(BackboneSettings(name="any", backbone=str(tmp_path))).tokenizer)
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    texts = corpora.prose(0, 1, 12), corpora.prose(1, 1, 9)
    ids = tokens.pair(*tokens.of(texts))["ids"].tolist()
    assert ids == theirs(*texts)["input_ids"]
    assert ids[0] == theirs.cls_token_id
    assert ids.count(theirs.sep_token_id) == 2
    special = set(theirs.all_special_ids) - {theirs.unk_token_id}
    assert not special & set(tokens.of([LOOKS_SPECIAL])[0].tolist())


@pytest.mark.parametrize("kind", METHODS)
@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    words=st.integers(0, 400),
    size=st.integers(1, 120),
    gap=st.sampled_from([" ", "  ", "\n", " \n\n", " é中 ", " " * 40]),
)
def test_beginning_and_ending_are_those_of_the_whole_text(kind, words, size, gap):
    text = corpora.prose(words, size, words).replace(" ", gap) if words else ""
    assert tokens_of(kind).beginning(text, size).tolist() == whole(kind, text)[:size]
    assert tokens_of(kind).ending(text, size).tolist() == whole(kind, text)[-size:]


def start_of(window, ids):
    views = np.lib.stride_tricks.sliding_window_view(ids, len(window))
    (start,) = np.flatnonzero((views == window).all(1))
    return start


@pytest.mark.parametrize("kind", METHODS)
def test_random_windows_come_from_all_over_a_text(kind):
    text, rng = corpora.prose(0, 0, 2000), seeded_rng("windows")
    ids, windows = whole(kind, text), [tokens_of(kind).window(text, 30, rng) for _ in range(200)]
    assert {len(window) for window in windows} == {30}
    counts, _ = np.histogram([start_of(window, ids) for window in windows], 4, (0, len(ids)))
    assert counts.min() > 30


@pytest.mark.parametrize("text", ["", "The old man."])
def test_a_text_shorter_than_the_window_is_read_whole_and_once(text):
    tokens, ids = tokens_of("roberta"), whole("roberta", text)
    assert tokens.window(text, 30, seeded_rng(0)).tolist() == ids
    assert [window.tolist() for window in tokens.spread(text, 30, 8)] == [ids]


@pytest.mark.parametrize(("words", "count"), [(50, 2), (200, 6), (5000, 6)])
def test_spread_windows_run_evenly_from_end_to_end(words, count):
    text = corpora.prose(0, 0, words)
    ids = whole("bert", text)
    starts = [start_of(window, ids) for window in tokens_of("bert").spread(text, 40, 6)]
    assert (starts[0], starts[-1]) == (0, len(ids) - 40)
    np.testing.assert_allclose(starts, np.linspace(0, len(ids) - 40, count), atol=len(ids) / 50)


def counting(kind, monkeypatch):
    """New `Tokens`, and the texts that its tokenizer is given."""
    tokens, given = Tokens(backbones.definition(kind).encode()), []
    of = tokens.of
    monkeypatch.setattr(tokens, "of", lambda texts: given.extend(texts) or of(texts))
    return tokens, given


@pytest.mark.parametrize("words", [20, 70, 5000])
def test_no_part_of_a_text_is_tokenised_twice_and_little_that_is_not_read(words, monkeypatch):
    (tokens, given), text = counting("roberta", monkeypatch), corpora.prose(0, 0, words)
    for _ in range(2):
        tokens.prefetch([text, text], 30)
        tokens.beginning(text, 30), tokens.ending(text, 30)
    assert 0 < sum(map(len, given)) <= min(len(text), 600)


def test_the_tokens_that_are_remembered_are_bounded(monkeypatch):
    monkeypatch.setattr("raypan.nn.encoders.tokens._REMEMBERED_BYTES", 5000)
    tokens, given = counting("bert", monkeypatch)
    texts = [corpora.prose(0, number, 20) for number in range(30)]
    for text in *texts, texts[-1], texts[0]:
        assert tokens.beginning(text, 50).tolist() == whole("bert", text)[:50]
    assert given == [*texts, texts[0]]
    long = corpora.prose(0, 0, 2000)
    assert tokens.beginning(long, 5000).tolist() == whole("bert", long)[:5000]
