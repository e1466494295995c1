"""Models in other packages that were written against release 0.1.0, imports and hooks included."""

import pickle
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from raypan import _compat, plugins
from raypan.core import catalog
from raypan.core.predictor import Predictor
from raypan.tasks.style_change.models.nli import Nli
from raypan.training.dataloader import draw_epoch
from raypan.utils.storage.uri import Uri
from tests import corpora, fitting

RELEASED = Path(__file__).parent / "plugins"
ENTRY_POINTS = """[raypan.models]
verification/old-words = function_words:FunctionWords
style-change/old-nli = nli:Nli
"""


@pytest.fixture
def installed(tmp_path, monkeypatch):
    (info := tmp_path / "site" / "old-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: old\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    for folder in RELEASED, info.parent:
        monkeypatch.syspath_prepend(folder)
    yield
    for name in "function_words", "nli":
        sys.modules.pop(name, None)


@pytest.fixture
def documents(tmp_path):
    return corpora.load("style-change", corpora.write_documents(tmp_path / "d", 6), tmp_path / "s")


def test_the_released_example_fits_saves_and_scores(installed, tmp_path):
    (recipe := tmp_path / "words.yaml").write_text("task: verification\nmodel: {name: old-words}")
    corpus = corpora.load("verification", corpora.write_pairs(tmp_path / "p", 40), tmp_path / "s")
    fitting.fit(str(recipe), corpus).save(Uri.of(tmp_path / "model"))
    loaded = Predictor.load(Uri.of(tmp_path / "model"))
    assert loaded.task.measures(corpus.labels, loaded.score(corpus.read()))["auc"] > 0.9


def test_the_released_nli_trains_on_and_scores_what_ours_does(installed, documents, tiny_bert):
    models = []
    for name in "nli", "old-nli":
        given = {"data.train": "x", "model.backbone": str(tiny_bert), "model.name": name}
        settings = catalog.load_recipe("style-change/nli", given).model
        models.append(catalog.model("style-change", name).untrained(settings, documents, 0))
    ours, theirs = pickle.loads(pickle.dumps(models))
    assert type(theirs).__module__ == "nli"
    assert draw_epoch(theirs, documents, 0, 1) == draw_epoch(ours, documents, 0, 1)
    assert len(draw_epoch(theirs, documents, 0, 1)) == len(documents.labels)
    scores = (each.predict(each.encode(documents.read())) for each in (ours, theirs))
    np.testing.assert_array_equal(*scores)


def test_both_names_of_the_hook_mix_in_one_line_of_classes(documents):
    class Old(Nli):
        def lessons(self, corpus, rng):
            return super().lessons(corpus, rng)[1:]

    class New(Old):
        def epoch_samples(self, corpus, rng):
            return super().epoch_samples(corpus, rng)[1:]

    for kind, dropped in (Nli, 0), (Old, 1), (New, 2):
        model, count = kind(None, {}), len(documents.labels) - dropped
        assert len(draw_epoch(model, documents, 0, 0)) == count
        assert len(model.lessons(documents, np.random.default_rng(0))) == count


@pytest.mark.parametrize("old", [*_compat._MODULES, *_compat._PACKAGES])
def test_every_old_path_imports(old):
    assert import_module(f"raypan.{old}").__name__ == f"raypan.{old}"


def test_old_paths_give_the_same_objects_and_refuse_unknown_names():
    from raypan.model import NO_ANSWER, Fitting
    from raypan.neural import layers
    from raypan.style_change.models import nli

    assert (Fitting, layers.Head, nli.Nli, NO_ANSWER) == (
        plugins.FitContext,
        plugins.Head,
        Nli,
        0.5,
    )
    with pytest.raises(ImportError):
        from raypan.neural import nothing  # noqa: F401


def test_a_classical_model_needs_no_torch():
    code = "from raypan.plugins import ClassicalModel; import sys; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
