"""Each export is run as its README says, and compared with raypan's own output."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.core import catalog
from raypan.core.scores import logit
from raypan.corpus.records import Record
from raypan.nn.portable import cleaner
from raypan.text.folding import clean
from raypan.tracking.loader import load_model
from tests import corpora, networks, published, trained

TEXTS = ["Well?", 'She said: "No_t  NOW"\u2014and\nwent . . . </s> [SEP]', corpora.prose(0, 0, 9)]
PAIRS = [(TEXTS[0], TEXTS[2]), (TEXTS[1], "No.")]
PROMPT = {"prompts": {"style": "the way: "}, "default_prompt_name": "style"}
ONNX = pytest.param("onnx", marks=pytest.mark.deployment)


def trained_on(recipe, kind, folder, **own):
    """A folder of that model after two steps."""
    task, name = recipe.split("/")
    backbone = published.backbone(folder / "backbone", kind)
    corpus = trained.corpus(task)
    model = networks.untrained(catalog.model(task, name), corpus, backbone=backbone, **own)
    networks.reloaded(task, networks.trained(model, corpus, 2)[0], folder / "model")
    return folder / "model"


def as_its_readme_says(raypan, model, form):
    said = raypan("export", "-m", model, "-o", "out", "--format", form).out
    readme = Path("out/README.md").read_text()
    assert "the calibration" in said and "The calibration" in readme
    names = {"folder": "out", "texts": TEXTS, "pairs": PAIRS}
    exec(re.search(r"```python\n(.*)```", readme, re.DOTALL)[1], names)
    return np.asarray(names.get("vectors", names.get("logits")))


def own_vectors(name):
    model = load_model(str(name))[0].model
    return model.embed(model.encode_texts(TEXTS))


@pytest.mark.parametrize("form", ["sentence-transformers", "transformers", ONNX])
@pytest.mark.parametrize(("kind", "own"), [("roberta", {}), ("llama", {"lora_rank": 2})])
def test_siamese_gives_the_same_vectors(raypan, tmp_path, form, kind, own):
    model = trained_on("verification/siamese", kind, tmp_path, max_tokens=64, **own)
    np.testing.assert_allclose(
        as_its_readme_says(raypan, model, form), own_vectors(model), atol=1e-5
    )


@pytest.mark.parametrize("form", ["sentence-transformers", "transformers", ONNX])
def test_an_encoder_keeps_its_pooling_prompt_and_length(raypan, tmp_path, form):
    dense = [] if form == "transformers" else [(32, 16), (16, 8, False, None)]
    layout = {"pooling": {"pooling_mode": "max"}, "dense": dense, "tokens": 16, **PROMPT}
    published.encoder(model := tmp_path / "encoder", **layout)
    np.testing.assert_allclose(
        as_its_readme_says(raypan, model, form), own_vectors(model), atol=1e-5
    )


@pytest.mark.parametrize("form", ["transformers", ONNX])
@pytest.mark.parametrize("kind", ["bert", "roberta", "deberta-v2"])
def test_nli_gives_the_same_logits(raypan, tmp_path, monkeypatch, form, kind):
    if kind == "deberta-v2":  # Its Unigram tokenizer finds special tokens in a text.
        monkeypatch.setitem(globals(), "PAIRS", [PAIRS[0], ("So?", "No.")])
    folder = trained_on("style-change/nli", kind, tmp_path)
    model = load_model(str(folder))[0].model
    ours = logit(model.predict(model.encode([Record(None, pair) for pair in PAIRS])))
    np.testing.assert_allclose(as_its_readme_says(raypan, folder, form)[:, 0], ours, atol=1e-5)


def test_what_a_format_cannot_hold_is_refused(raypan, tmp_path):
    published.encoder(tmp_path / "dense", dense=[(32, 8)])
    published.encoder(tmp_path / "cut", truncate_dim=8)
    nli = trained_on("style-change/nli", "bert", tmp_path, pooling="mean")
    for model, form, cause in [
        ("default", "onnx", "onnx cannot hold it"),
        ("dense", "transformers", "layers after its pooling"),
        ("cut", "transformers", "only sentence-transformers runs"),
        (nli, "sentence-transformers", "two texts together"),
        (nli, "transformers", "Use --format onnx"),
    ]:
        assert cause in raypan("export", "-m", model, "-o", "out", "--format", form, status=1).err
        assert not Path("out").exists()


def test_it_replaces_an_earlier_export_and_nothing_else(raypan, tmp_path):
    published.encoder(tmp_path / "encoder")
    line = "export", "-m", "encoder", "--json", "--format"
    raypan(*line, "sentence-transformers", "-o", "out")
    np.testing.assert_allclose(own_vectors("out"), own_vectors("encoder"), atol=1e-6)
    listed = json.loads(raypan(*line, "transformers", "-o", "out").out)["files"]
    assert {each.name for each in Path("out").rglob("*")} == {*listed, "raypan-export.json"}
    Path("out/README.md").write_text("Mine")
    for out in "out", "encoder":
        assert "exists already" in raypan(*line, "transformers", "-o", out, status=1).err
    assert Path("out/README.md").read_text() == "Mine"


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.text("ae -.'\"`_*\n\t\x00\x1c\x85\xa0\xad\xb4\xe9\u0301\u200b\u2013\u2014\u2019\u2026\ufb01")
)
def test_the_exported_tokenizer_cleans_as_raypan_does(text):
    assert cleaner().normalize_str(text) == clean(text)
