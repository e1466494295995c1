"""Published encoders, against the vectors of the libraries that they were published for."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import raypan as api
from raypan.core.model import WEIGHTS
from raypan.core.predictor import Predictor
from raypan.core.repository import Repository
from raypan.storage.uri import Uri
from raypan.tasks.verification.models.encoder import ConvertedEncoder
from raypan.tracking.loader import load_model
from raypan.utils.errors import UserError
from tests import corpora, networks, published, trained

TEXTS = ["Well?", 'She said: "No_t  NOW" \u2014 and\nwent.', corpora.prose(0, 0, 400)]
PROMPT = {"prompts": {"style": "the way: "}, "default_prompt_name": "style"}
OLD, NEW = "a" * 40, "b" * 40
CODE = """
from pathlib import Path
from transformers import BertModel

class Own(BertModel):
    def forward(self, *arguments, **named):
        Path({marker!r}).touch()
        output = super().forward(*arguments, **named)
        output.last_hidden_state = output.last_hidden_state.flip(2)
        return output
"""


@pytest.fixture(scope="module")
def folder():
    return published.usual_folder()


def unit(vectors):
    return torch.nn.functional.normalize(torch.as_tensor(vectors)).detach().numpy()


def vectors(name, **options):
    model = pickle.loads(pickle.dumps(load_model(str(name), **options)[0].model))
    return model.embed(model.without_weights().encode_texts(TEXTS))


def outputs(folder):
    """What transformers gives for the texts, and their mask."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    batch = tokenizer(TEXTS, padding=True, truncation=True, max_length=512, return_tensors="pt")
    return transformers.AutoModel.from_pretrained(folder)(**batch), batch["attention_mask"]


@pytest.mark.parametrize(
    ("layout", "is_converted"),
    [
        ({}, True),
        ({"kind": "roberta", "pooling": {"pooling_mode": "cls"}, **PROMPT}, True),
        ({"pooling": {"pooling_mode": "max"}, "dense": [(32, 16), (16, 8, False, None)]}, True),
        ({"pooling": {"include_prompt": False}, **PROMPT}, False),
        ({"kind": "llama", "pooling": {"pooling_mode": "lasttoken"}}, False),
        ({"truncate_dim": 8}, False),
    ],
)
def test_it_gives_the_vectors_of_sentence_transformers(layout, is_converted, tmp_path):
    expected = unit(published.encoder(tmp_path / "encoder", **layout).encode(TEXTS))
    predictor = load_model(str(tmp_path / "encoder"))[0]
    assert isinstance(predictor.model, ConvertedEncoder) == is_converted
    predictor.save(Uri.of(tmp_path / "stored"))
    shutil.rmtree(tmp_path / "encoder")
    np.testing.assert_allclose(vectors(tmp_path / "stored"), expected, atol=1e-5)


@pytest.mark.slow
def test_minilm_from_the_hub_gives_its_own_vectors():
    from sentence_transformers import SentenceTransformer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    try:
        commit = Repository.on_hub(f"hf://{name}").commit
    except UserError:
        pytest.skip(f"{name} is neither cached nor to be had from the Hub")
    expected = SentenceTransformer(name, revision=commit, device="cpu").encode(TEXTS)
    np.testing.assert_allclose(api.load(f"hf://{name}").embed(TEXTS), expected, atol=1e-5)


def test_a_plain_model_is_pooled_only_as_it_is_told(tmp_path):
    plain = published.backbone(tmp_path / "plain")
    with pytest.raises(UserError, match="Add #mean, #cls"):
        load_model(plain)
    found, _ = outputs(plain)
    np.testing.assert_allclose(vectors(f"{plain}#pooler"), unit(found.pooler_output), atol=1e-5)
    first = unit(found.last_hidden_state[:, 0])
    np.testing.assert_allclose(vectors(f"{plain}#cls"), first, atol=1e-5)


def test_star_takes_its_pooler_and_robertas_tokenizer(tmp_path, monkeypatch):
    whole = published.backbone(tmp_path / "whole", "roberta")
    star = shutil.copytree(whole, tmp_path / "star", ignore=shutil.ignore_patterns("tokenizer*"))
    repositories = {"AIDA-UPM/star": {NEW: star}, "FacebookAI/roberta-large": {OLD: whole}}
    with published.hub(monkeypatch, tmp_path / "cache", repositories):
        found = vectors("hf://AIDA-UPM/star")
    np.testing.assert_allclose(found, unit(outputs(whole)[0].pooler_output), atol=1e-5)


def test_luar_is_read_without_its_code(tmp_path):
    luar = Path(published.backbone(tmp_path / "luar", "roberta"))
    (found, mask), linear = outputs(luar), torch.nn.Linear(32, 8)
    means = (found.last_hidden_state * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
    weights = {f"transformer.{k}": v for k, v in load_file(luar / "model.safetensors").items()}
    save_file(weights | linear.state_dict(prefix="linear."), luar / "model.safetensors")
    config = {"model_type": "LUAR", "embedding_size": 8, "auto_map": {"AutoModel": "model.LUAR"}}
    config["backbone_config"] = json.loads((luar / "config.json").read_text())
    (luar / "config.json").write_text(json.dumps(config))
    np.testing.assert_allclose(vectors(luar), unit(linear(means)), atol=1e-5)
    save_file(weights, luar / "model.safetensors")
    with pytest.raises(UserError, match="not those of the published LUAR"):
        load_model(str(luar))


def test_a_hub_model_is_pinned_to_its_commit(folder, tmp_path, monkeypatch, raypan):
    published.encoder(tmp_path / "newer", pooling={"pooling_mode": "cls"})
    repositories = {"some/encoder": {OLD: folder}, "some/verifier": {OLD: trained.verifier()}}
    reference = corpora.write_authored(tmp_path / "reference.jsonl", range(12), 1, 150)
    with published.hub(monkeypatch, tmp_path / "cache", repositories):
        first, exact = load_model("hf://some/encoder")
        assert exact == f"hf://some/encoder@{OLD}" and exact in first.card()
        repositories["some/encoder"][NEW] = tmp_path / "newer"
        assert load_model(exact)[0].fingerprint() == first.fingerprint()
        said = raypan("adapt", "-m", "hf://some/encoder", "-i", reference, "-o", "adapted").err
        assert "vectors are not used" in said and "author column" in said
        assert Predictor.load(Uri.of("adapted")).metadata.published == f"hf://some/encoder@{NEW}"
        own, exact = load_model("hf://some/verifier")
        assert exact == f"hf://some/verifier@{OLD}"
        assert own.fingerprint() == load_model(str(trained.verifier()))[0].fingerprint()
        with pytest.raises(UserError, match="no model can be fetched"):
            load_model("hf://some/other")


@pytest.mark.parametrize("name", ["some/encoder", "https://huggingface.co/some/encoder"])
def test_a_hub_name_without_its_scheme_gets_a_hint(name, raypan):
    with pytest.raises(UserError, match=r"give hf://some/encoder$"):
        load_model(name)
    Path("some").mkdir()
    with pytest.raises(UserError) as error:
        load_model("some/encoder")
    assert "hf://" not in str(error.value)


def test_code_runs_only_with_consent_each_time(folder, tmp_path, monkeypatch, raypan):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "m"))
    own, marker = shutil.copytree(folder, tmp_path / "own"), tmp_path / "ran"
    (own / "own.py").write_text(CODE.format(marker=str(marker)))
    published.edit(own / "config.json", auto_map={"AutoModel": "own.Own"}, trust_remote_code=True)
    load_model(str(own), trust_remote_code=True)[0].save(Uri.of("stored"))
    monkeypatch.setattr("raypan.tasks.verification.adapted_member._share", lambda *_: 0.5)
    reference = corpora.write_authored(tmp_path / "reference.jsonl", range(12), 1, 150)
    raypan("adapt", "-m", own, "-i", reference, "-o", "adapted", "--trust-remote-code")
    marker.unlink()
    Path("a.txt").write_text(TEXTS[2])
    published.edit("stored/raypan.json", trust_remote_code=True)
    for name in own, "stored", "adapted":
        assert (
            "--trust-remote-code" in raypan("compare", "-m", name, "a.txt", "a.txt", status=1).err
        )
    assert not marker.exists()
    flipped = vectors("stored", trust_remote_code=True)[:, ::-1]
    np.testing.assert_allclose(flipped, vectors(folder), atol=1e-5)


@pytest.mark.parametrize(
    ("lost", "cause"),
    [("tokenizer*", "cannot be loaded"), ("*.safetensors", "cannot be loaded"), ("", "lacks 1 of")],
)
def test_a_damaged_folder_is_refused(folder, tmp_path, lost, cause):
    own = shutil.copytree(folder, tmp_path / "own", ignore=shutil.ignore_patterns(lost))
    if not lost:
        weights = load_file(own / "model.safetensors")
        del weights["encoder.layer.1.output.dense.weight"]
        save_file(weights, own / "model.safetensors")
    with pytest.raises(UserError, match=cause):
        load_model(str(own))


def test_it_gives_no_confident_odds_until_it_is_calibrated(folder, tmp_path, raypan):
    model = api.load(folder)
    opposite = load_model(str(folder))[0].model.compare(np.array([[1], [-1]]), np.eye(2, dtype=int))
    same = load_model(str(folder))[0].model.compare(np.ones((2, 1)), np.array([[0, 1]]))
    assert 0.4 < opposite[0] < 0.5 < same[0] < 0.6
    texts = {f"w{w}": [corpora.prose(w, n, 150) for n in range(3)] for w in range(4)}
    for known, closed in (texts["w0"], False), (texts, False), (texts, True):
        found = model.compare(corpora.prose(0, 9, 150), known, closed=closed)
        assert found.verdict == "undecided" and "only rank" in found.warnings[0]
        assert {each.verdict for each in found.candidates} == {"undecided"}
    grouped = model.group([text for own in texts.values() for text in own])
    assert grouped.summary.startswith("Undecided") and 1 < len(grouped.groups) < 12

    pairs = corpora.write_pairs(tmp_path / "pairs", 80, range(12), 3, 150)
    raypan("calibrate", "-m", folder, "-i", pairs, "-o", "calibrated", "--local")
    calibrated = api.load("calibrated")
    assert not calibrated.compare(texts["w0"][0], texts["w1"][0]).warnings
    assert "too short" in calibrated.compare("Well, no.", texts["w1"][0]).summary
    # An encoder of subjects would match the halves of a text, so those are no test of it.
    assert "author column" in raypan("adapt", "-m", "calibrated", "-i", _plain(), "-o", "new").err


def _plain():
    rows = [{"text": corpora.prose(writer, 7, 150)} for writer in range(12)]
    return corpora.write_jsonl(Path("plain.jsonl"), rows)


@pytest.mark.parametrize(("error", "is_used"), [(0.19, False), (0.15, True)])
def test_a_reference_uses_it_only_if_it_beats_the_ngrams(
    folder, error, is_used, monkeypatch, raypan
):
    errors = iter([0.2, error])
    monkeypatch.setattr("raypan.tasks.verification.adapted_member._error", lambda *_: next(errors))
    reference = corpora.write_authored(Path("reference.jsonl"), range(30), 2, 80)
    done = raypan("adapt", "-m", folder, "-i", reference, "-o", "new", "--json")
    assert bool(json.loads(done.out)["share"]) == is_used != ("no better than" in done.err)


def test_a_script_that_the_tokenizer_lacks_gets_no_answer(folder):
    found = api.load(folder).compare(
        "\u043e\u043d \u0442\u0443\u0442 " * 9, "\u044f \u0442\u0430\u043c " * 9
    )
    assert found.log10_lr == 0 and "script" in found.summary


def test_bulk_jobs_take_it(folder, tmp_path, raypan):
    rows = [{"id": str(n), "text": corpora.prose(n, 0, 30)} for n in range(3)]
    table = corpora.write_jsonl(tmp_path / "texts.jsonl", rows)
    raypan("embed", "-m", folder, "-i", table, "-o", "vectors", "--local")
    expected = published.encoder(tmp_path / "same").encode([row["text"] for row in rows])
    found = np.stack(pd.read_parquet("vectors/vectors.parquet")["vector"])
    np.testing.assert_allclose(found, unit(expected), atol=1e-5)
    pairs = corpora.write_pairs(tmp_path / "pairs", 4, words=60)
    raypan("score", "-m", folder, "-i", pairs, "-o", "answers", "--local")
    values = [row["value"] for row in corpora.read_jsonl("answers/answers.jsonl")]
    assert len(set(values)) == 4 and 0.4 < min(values) < max(values) < 0.6


def test_siamese_trains_on_from_it_with_its_pooling(tmp_path):
    layout = {"pooling": {"pooling_mode": "cls"}, "dense": [(32, 8)], **PROMPT}
    theirs = published.encoder(tmp_path / "encoder", "roberta", **layout)
    parent = load_model(str(tmp_path / "encoder"))[0].model.as_parent_of("siamese")
    table = corpora.write_authored(tmp_path / "texts.jsonl", range(8), words=60)
    corpus = corpora.load("verification", table, tmp_path / "staged")
    corpus = load_model("default")[0].task.with_problems(corpus, 16, 0)
    files = {**parent.inherited_files(parent.settings, corpus), WEIGHTS: parent.files[WEIGHTS]}
    child, text = type(parent)(parent.settings, files), ["The old house, perhaps."]
    before = child.embed(child.encode_texts(text))
    np.testing.assert_allclose(before, unit(theirs.encode(text)), atol=1e-5)
    networks.assert_can_be_sharded(child, [networks.batch_of(child, corpus.read()[:1])])
    child = networks.reloaded("verification", networks.trained(child, corpus, 2)[0], tmp_path / "m")
    assert np.abs(child.model.embed(child.model.encode_texts(text)) - before).max() > 1e-3
