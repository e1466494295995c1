"""Frames and Arrow tables follow the rules of files."""

import pandas as pd
import pyarrow as pa
import pytest

import raypan
from raypan.core.predictor import Predictor
from raypan.storage.uri import Uri
from raypan.tracking.pyfunc import Pyfunc
from tests import corpora, trained

TEXTS = [corpora.prose(n // 2, n, 400) for n in range(4)]
FRAME = pd.DataFrame({"text1": TEXTS[:3], "text2": TEXTS[1:]})
_BACKWARDS = pd.RangeIndex(3, 0, -1, name="ID")


@pytest.fixture(scope="module")
def model():
    return raypan.load(trained.verifier())


@pytest.mark.parametrize(
    "given",
    [
        FRAME.assign(ID=[3, 2, 1]),
        FRAME.assign(id=[3, 2, 1]).rename(columns={"text1": "Text 1", "text2": "TEXT_2"}),
        FRAME.set_index(_BACKWARDS),
        pa.Table.from_pandas(FRAME.set_index(_BACKWARDS)),
        pa.Table.from_pandas(FRAME.assign(Id=["3", "2", "1"])),
        FRAME.assign(id=[3, 2, 1], same="?", a=[{}, [1], None], A=pd.NaT, topic1=[1.5, None, 2]),
    ],
    ids=["ID", "header", "index", "arrow-index", "arrow", "unused"],
)
def test_each_answer_has_its_rows_id(given, model):
    answers = model.score(given)
    assert answers["id"].tolist() == ["3", "2", "1"]
    assert answers["value"].tolist() == pytest.approx(model.score(TEXTS[:3], TEXTS[1:]))


def test_a_null_text_fails_a_frame_and_only_its_own_row_of_a_served_batch(model):
    frame = FRAME.assign(id=["a", "b", "c"], text2=[None, *TEXTS[2:]])
    with pytest.raises(raypan.UserError, match='row 1: "text2" is missing'):
        model.score(frame)
    served = Pyfunc(Predictor.load(Uri.of(trained.verifier())))
    answers = served.predict(frame)
    assert answers["id"].tolist() == ["a", "b", "c"]
    assert answers["value"].tolist() == pytest.approx([0.5, *model.score(FRAME)["value"][1:]])
    assert answers["reason"].fillna("").tolist() == ['"text2" is missing', "", ""]
    with pytest.raises(raypan.UserError, match="The columns are 'text1, id'"):
        served.predict(frame.drop(columns="text2"))


def test_a_null_document_gets_a_reason_in_a_served_batch():
    served = Pyfunc(Predictor.load(Uri.of(trained.segmenter())))
    answers = served.predict(pd.DataFrame({"text": ["\n".join(TEXTS), None]}))
    assert len(answers["changes"][0]) == 3
    assert answers["reason"].fillna("").tolist() == ["", '"text" is missing']


@pytest.mark.parametrize(
    "known",
    [
        pd.Series(TEXTS[1:], ["ann", "bo", "bo"]),
        pd.DataFrame({"Author": ["ann", "bo", "bo"], "Text": TEXTS[1:]}),
    ],
    ids=["series", "frame"],
)
def test_known_texts_keep_their_authors(known, model):
    expected = model.compare(TEXTS[0], {"ann": TEXTS[1], "bo": TEXTS[2:]})
    assert model.compare(TEXTS[0], known) == expected
    assert len(model.compare(TEXTS[0], pd.Series(TEXTS[1:])).candidates) == 1
