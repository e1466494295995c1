import json
import pickle
import subprocess
import sys
from dataclasses import replace

import pytest

from raypan.core.calibration import Calibration
from raypan.core.metadata import ModelMetadata
from raypan.core.model import WEIGHTS
from raypan.core.predictor import FORMAT, MANIFEST, Predictor
from raypan.corpus.records import Record
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from tests import corpora
from tests.fitting import fit, values

PAIR = [Record(None, ["the old man and the road", "a great house by the water"])]


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    root = tmp_path_factory.mktemp("predictor")
    pairs = corpora.write_pairs(root / "in", 12, words=40)
    fitted = fit("verification/compression", corpora.load("verification", pairs, root / "staged"))
    calibration = Calibration(slope=2, intercept=0.1, band=(0.49, 0.51))
    return replace(fitted, calibration=calibration, metadata=ModelMetadata(steps=3))


@pytest.fixture
def folder(predictor, tmp_path):
    predictor.save(Uri.of(tmp_path / "model"))
    return tmp_path / "model"


def load(folder):
    return Predictor.load(Uri.of(folder))


def edit(folder, **changes):
    file = folder / MANIFEST
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_a_moved_folder_keeps_everything(predictor, folder, tmp_path):
    loaded = load(folder.rename(tmp_path / "elsewhere"))
    assert (loaded.calibration, loaded.metadata.stored()) == (predictor.calibration, {"steps": 3})
    assert values(loaded, PAIR) == values(predictor, PAIR) != values(loaded.uncalibrated(), PAIR)


def test_it_travels_to_a_worker(predictor):
    assert values(pickle.loads(pickle.dumps(predictor)), PAIR) == values(predictor, PAIR)


def test_the_fingerprint_follows_only_what_decides_a_score(predictor):
    assert replace(predictor, metadata=ModelMetadata()).fingerprint() == predictor.fingerprint()
    assert predictor.uncalibrated().fingerprint() != predictor.fingerprint()
    assert predictor.without_weights().fingerprint() != predictor.fingerprint()


def test_no_answer_survives_calibration_and_no_input_is_no_output(predictor):
    scores = predictor.score([Record(None, ["", "words"]), *PAIR])
    assert (scores.values[0], scores.reasons) == (0.5, ["text 1 is empty", None])
    assert len(values(predictor, [])) == 0


def test_what_is_not_a_model_folder_gets_a_hint(folder):
    with pytest.raises(UserError, match=f"not a model folder.*Did you mean {folder}"):
        load(folder.parent)
    with pytest.raises(UserError, match="not a model folder"):
        load(folder / WEIGHTS)
    with pytest.raises(UserError, match="no such file or folder"):
        load(folder / "absent")


@pytest.mark.parametrize(("name", "cause"), [(WEIGHTS, "damaged"), (MANIFEST, "not valid JSON")])
def test_a_cut_or_missing_file_is_named(folder, name, cause):
    file = folder / name
    file.write_bytes(file.read_bytes()[:-5])
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        load(folder)
    file.unlink()
    with pytest.raises(UserError, match=name):
        load(folder)


@pytest.mark.parametrize("key", ["task", "model", "calibration", "files", "about"])
@pytest.mark.parametrize("value", [None, [1]])
def test_a_damaged_manifest_gets_one_line(folder, key, value):
    edit(folder, **{key: value})
    with pytest.raises(UserError, match=f"{MANIFEST}: damaged") as error:
        load(folder)
    assert "\n" not in str(error.value)


def test_a_model_reads_nothing_outside_its_folder(predictor, folder):
    (folder / WEIGHTS).rename(folder.parent / WEIGHTS)
    edit(folder, files={f"../{WEIGHTS}": predictor.manifest()["files"][WEIGHTS]})
    with pytest.raises(UserError, match="outside"):
        load(folder)


def test_a_newer_format_is_refused(folder):
    edit(folder, format=FORMAT + 1)
    with pytest.raises(UserError, match="newer raypan"):
        load(folder)


def test_it_loads_and_scores_without_ray_deepspeed_or_mlflow(predictor, folder):
    program = f"""
import sys
from raypan.corpus.records import Record
from raypan.core.predictor import Predictor
from raypan.storage.uri import Uri
print(Predictor.load(Uri.of(sys.argv[1])).score({PAIR!r}).values[0])
print(sorted({{"ray", "deepspeed", "mlflow", "torch"}} & set(sys.modules)))
"""
    printed = subprocess.check_output([sys.executable, "-c", program, folder], text=True)
    assert printed.split() == [str(values(predictor, PAIR)[0]), "[]"]
