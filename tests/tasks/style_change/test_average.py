import shutil
from dataclasses import replace

import pytest

from raypan.core.calibration import Calibration
from raypan.core.model import Runtime
from raypan.core.predictor import Predictor
from raypan.corpus.records import Record
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from tests import corpora
from tests.fitting import fit, values

RECIPE = "style-change/average"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    root = tmp_path_factory.mktemp("average")
    return corpora.load("style-change", corpora.write_documents(root / "a", 30), root / "staged")


@pytest.fixture(scope="module")
def members(corpus):
    svc = replace(fit("style-change/tfidf-svc", corpus), calibration=Calibration(slope=2))
    return [svc, fit("style-change/random", corpus)]


def average_of(members, corpus, folder):
    folders = [Uri.of(folder / str(number)) for number in range(len(members))]
    for member, own in zip(members, folders, strict=True):
        member.save(own)
    return fit(RECIPE, corpus, f"model.members=[{','.join(map(str, folders))}]")


def test_one_folder_gives_the_mean_of_calibrated_members(members, corpus, tmp_path):
    average_of(members, corpus, tmp_path / "members").save(Uri.of(tmp_path / "average"))
    shutil.rmtree(tmp_path / "members")
    loaded, records = Predictor.load(Uri.of(tmp_path / "average")), corpus.read()
    expected = (values(members[0], records) + values(members[1], records)) / 2
    assert len(expected) == len(corpus.labels)
    assert loaded.predict(loaded.without_weights().encode(records)).values == pytest.approx(
        expected
    )
    assert len(values(loaded, [Record(None, ["One paragraph."])])) == 0


def test_members_get_its_runtime(members, corpus, tmp_path):
    model = average_of(members, corpus, tmp_path).on(Runtime(precision="fp32")).model
    assert [member.model.runtime.precision for member in model.members] == ["fp32", "fp32"]


def test_a_verifier_is_refused(members, corpus, tmp_path):
    pairs = corpora.load("verification", corpora.write_pairs(tmp_path / "p", 10), tmp_path / "s")
    verifier = fit("verification/compression", pairs)
    with pytest.raises(UserError, match="is a verification model, not a style-change model"):
        average_of([members[0], verifier], corpus, tmp_path)


def test_it_takes_two_members(members, corpus, tmp_path):
    with pytest.raises(UserError, match=r"add model\.members="):
        fit(RECIPE, corpus)
    with pytest.raises(UserError, match="two or more"):
        average_of(members[:1], corpus, tmp_path)
