import json
import math
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import f1_score

from raypan.core.metrics import expected_calibration_error
from raypan.core.scores import Scores
from raypan.corpus.reading.inventory import NotRead, ReadReport
from raypan.corpus.records import Source, flat
from raypan.evaluation.job import evaluate
from raypan.reports.tables import render
from raypan.storage.uri import Uri
from raypan.tasks.style_change.task import TASK, macro_f1
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from tests import corpora, real

KEYS = ["auc", "c@1", "f_05_u", "F1", "brier", "overall", "overall_2020", "cllr"]


def run(truth, answers, against=None, details=False):
    found = evaluate(Source(Uri.of(truth)), Uri.of(answers), against and Uri.of(against), details)
    return found.result(details)


@pytest.fixture
def pairs(tmp_path):
    return corpora.write_pairs(tmp_path / "in", 40, words=30)


@pytest.fixture
def answers(tmp_path):
    rows = [{"id": f"p{n}", "value": 0.1 if n % 2 else 0.9} for n in reversed(range(40))]
    return corpora.write_jsonl(tmp_path / "out/answers.jsonl", rows)


@pytest.fixture
def documents(tmp_path):
    folder = corpora.write_documents(tmp_path / "in", 12, words=6)
    (tmp_path / "out").mkdir()
    for file in folder.glob("truth-*"):
        shutil.copy(file, tmp_path / "out" / file.name.replace("truth", "solution"))
    return folder, tmp_path / "out"


def test_all_91_figures_of_pans_evaluator():
    pan20 = real.corpus("pan20")
    expected = json.loads((pan20 / "expected.json").read_text())
    assert sum(map(len, expected.values())) == 91
    for system, figures in expected.items():
        ours = run(pan20 / "test-truth", pan20 / "answers" / system)
        assert {name: round(ours[name], 3) for name in figures} == figures, system


@pytest.mark.parametrize("task", ["verification", "style-change"])
def test_details_name_once_what_neither_the_labels_nor_the_texts_need(task, request, caplog):
    fixture = request.getfixturevalue
    is_pairs = task == "verification"
    truth, given = (fixture("pairs"), fixture("answers")) if is_pairs else fixture("documents")
    (truth / "photo.png").write_bytes(b"\x89PNG")
    with caplog.at_level("INFO", "raypan"):
        run(truth, given, details=True)
    (line,) = [each for each in caplog.messages if "not read" in each]
    assert "not read: photo.png" in line


def test_a_file_that_is_not_read_is_named_before_an_error(documents, caplog):
    truth, out = documents
    (truth / "photo.png").write_bytes(b"\x89PNG")
    next(out.iterdir()).write_text("broken")
    with pytest.raises(UserError, match="solution-problem"):
        run(truth, out, details=True)
    assert "not read: photo.png" in caplog.text


def test_a_sheet_is_not_read_only_if_neither_pass_reads_it():
    labels, pairs, notes = (NotRead(f"a.xlsx: sheet {name}", "is left") for name in "LPN")
    first, second = ReadReport(["a.xlsx"], [pairs, notes]), ReadReport(["a.xlsx"], [labels, notes])
    assert first.merged(second) == second.merged(first) == ReadReport(["a.xlsx"], [notes])
    skipped_whole = ReadReport([], [NotRead("a.xlsx", "holds labels")])
    assert skipped_whole.merged(first) == ReadReport(["a.xlsx"], [notes, pairs])


def test_the_plain_result_has_the_fixed_keys_and_reads_no_text(pairs, answers):
    (pairs / "pairs.jsonl").write_text("broken")
    result = run(pairs, answers.parent)
    assert list(result) == KEYS
    assert result["c@1"] == 1
    assert run(pairs / "truth.jsonl", answers) == result
    assert "overall_2020" in render(result)


def test_a_missing_id_is_no_answer(pairs, answers, caplog):
    corpora.write_jsonl(answers, corpora.read_jsonl(answers)[10:])
    assert run(pairs, answers)["c@1"] == pytest.approx((30 + 10 * 30 / 40) / 40)
    assert "10 ids are missing" in caplog.text


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"id": "p1", "value": 1.5}, '"value" must be a number from 0 to 1'),
        ({"id": "p1", "value": float("nan")}, '"value" must be a number from 0 to 1'),
        ({"id": "p0", "value": 1}, "the id 'p0' is repeated"),
        ({"id": "other", "value": 1}, "the id 'other' is not in the truth"),
    ],
)
def test_a_bad_answer_gets_its_line(pairs, answers, row, cause):
    corpora.write_jsonl(answers, [{"id": "p0", "value": 1}, row])
    with pytest.raises(UserError, match=f"answers.jsonl:2: {cause}"):
        run(pairs, answers)


@pytest.mark.parametrize("name", ["", "truth.jsonl"])
def test_details_take_topics_and_lengths_from_the_texts(pairs, answers, name):
    rows = corpora.read_jsonl(pairs / "pairs.jsonl")
    for row in rows:
        row["fandoms"] = ["x", "y"]
    rows[0] |= {"fandoms": ["x", "x"], "pair": ["short", "long" * 500]}
    corpora.write_jsonl(pairs / "pairs.jsonl", rows[::-1])
    result = run(pairs / name, answers, details=True)
    assert set(result) == {*KEYS, "baseline", "intervals", "ece", "unanswered", "count", "slices"}
    counts = {name: part["count"] for name, part in result["slices"].items()}
    assert counts == {"same topic": 1, "cross topic": 39, "length 0-99": 1, "length 100-299": 39}
    assert result["slices"]["same topic"]["measures"]["F1"] == 1
    assert "cross topic" in render(json.loads(json.dumps(result, allow_nan=False)))


def test_details_do_without_texts_and_say_so(pairs, answers, caplog):
    (pairs / "pairs.jsonl").unlink()
    result = run(pairs, answers, details=True)
    assert (result["count"], result["slices"]) == (40, {})
    assert "no figures by topic or length" in caplog.text


def test_two_systems_are_compared(pairs, answers, tmp_path):
    rows = [{"id": f"p{n}", "value": 0.9} for n in range(40)]
    result = run(pairs, answers, corpora.write_jsonl(tmp_path / "yes.jsonl", rows))
    assert list(result) == [*KEYS, "against"]
    assert result["against"]["c@1"]["difference"] == 0.5
    assert "+0.500" in render(result)


def test_style_change_has_one_key(documents):
    assert run(*documents) == {"f1_score": 1}
    detailed = run(*documents, details=True)
    assert sum(part["count"] for part in detailed["slices"].values()) == detailed["count"] == 30


def test_verdicts_have_no_calibration_error(documents):
    result = run(*documents, details=True)
    assert "ece" not in json.dumps(result) + render(result)


@pytest.mark.parametrize("threshold", [0.3, 0.6])
def test_style_change_answers_measure_the_same_in_memory_csv_and_parquet(documents, threshold):
    truth, out = documents
    records, _ = TASK.read_truth(Source(Uri.of(truth)))
    labels = flat(records, "labels")
    values, unjudged = seeded_rng("values").random(len(labels)), len(records["labels"][0])
    values[:unjudged] = 0.5
    scores = Scores(values, ["too short", *[None] * (len(records) - 1)], threshold)
    table = TASK.answers(records, scores)
    pq.write_table(table, out / "a.parquet")
    frame = TASK.flattened(table).to_pandas()
    frame.to_csv(out / "a.csv")
    frame[::-1].to_csv(out / "b.csv", sep=";", decimal=",")
    results = [run(truth, out / name, details=True) for name in ("a.parquet", "a.csv", "b.csv")]
    assert results[0] == results[1] == results[2]
    assert results[0]["f1_score"] == TASK.measures(labels, scores)["f1_score"]
    assert results[0]["ece"] == pytest.approx(expected_calibration_error(labels, values))
    frame.assign(value=2).to_csv(out / "a.csv")
    with pytest.raises(UserError, match=r'a.csv:2: "value" must be a number from 0 to 1'):
        run(truth, out / "a.csv")


def test_details_of_a_search_give_each_figure_an_interval(raypan, tmp_path):
    found = [
        {"id": f"n{n}", "rank": 1, "candidate": f"k{n + n % 2}", "score": n % 7, "match": False}
        for n in range(120)
    ]
    truth = [{"id": f"n{n}", "candidate": f"k{n}" if n < 100 else None} for n in range(120)]
    line = "evaluate", "-i", corpora.write_jsonl(tmp_path / "truth.jsonl", truth), "-a"
    line += (corpora.write_jsonl(tmp_path / "matches.jsonl", found),)
    result = json.loads(raypan(*line, "--json", "--details").out)
    intervals = result.pop("intervals")
    assert result.pop("mistakes") == []
    assert result == json.loads(raypan(*line, "--json").out)
    assert all(low <= result[key] <= high for key, (low, high) in intervals.items())
    assert intervals["recall_at_1"] == pytest.approx([0.4, 0.6], abs=0.015)
    assert intervals["flagged_strangers"] == pytest.approx([0, 0.161], abs=0.001)
    assert len(intervals) == 6 and result["recall_at_8"] is None
    assert "0.000 to 0.161" in raypan(*line, "--details").out


def test_a_solution_of_the_wrong_length_or_none_is_refused(documents):
    solution = documents[1] / "solution-problem-3.json"
    solution.write_text('{"changes": [1]}')
    with pytest.raises(UserError, match=r"solution-problem-3.json:1: .* 1 values.* 3 boundaries"):
        run(*documents)
    solution.unlink()
    with pytest.raises(UserError, match=r"solution-problem-3.json: the solution is missing"):
        run(*documents)


def test_nothing_to_measure_gets_a_message(tmp_path):
    with pytest.raises(UserError, match="holds no labels"):
        run(tmp_path, tmp_path)
    (tmp_path / "truth.jsonl").touch()
    with pytest.raises(UserError, match="holds no labels"):
        run(tmp_path, tmp_path)


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.9, 1), (0.2, 0), (1, 1), (0, 1)])
def test_macro_f1_agrees_with_scikit_learn(shares):
    labels, changes = seeded_rng("f1").random((2, 50)) < np.array(shares)[:, None]
    as_pan = f1_score(labels, changes, average="macro", labels=[0, 1], zero_division=0)
    assert macro_f1(labels, changes) == pytest.approx(as_pan)


def test_cllr_is_of_the_likelihood_ratios_where_the_answers_have_them(tmp_path):
    truth = corpora.write_jsonl(
        tmp_path / "truth.jsonl", [{"id": n, "same": n < 1} for n in range(3)]
    )
    (tmp_path / "a.csv").write_text("id,value,log10_lr\n0,0.5,1\n1,0.5,-1\n2,0.5,0\n")
    (tmp_path / "b.csv").write_text("id,value\n0,0.5\n1,0.5\n2,0.5\n")
    bits = math.log2(1.1)
    assert run(truth, tmp_path / "a.csv")["cllr"] == pytest.approx((bits + (bits + 1) / 2) / 2)
    assert run(truth, tmp_path / "b.csv")["cllr"] == pytest.approx(1)
    (tmp_path / "b.csv").write_text("id,value\n0,0.01\n1,0.99\n2,0.99\n")
    result = run(truth, tmp_path / "b.csv", details=True)
    assert result["intervals"]["cllr"][1] >= result["cllr"] == pytest.approx(math.log2(100))


@pytest.mark.parametrize("details", [False, True])
def test_one_class_has_no_auc(tmp_path, details):
    truth = corpora.write_jsonl(
        tmp_path / "truth.jsonl", [{"id": n, "same": True} for n in range(4)]
    )
    given = corpora.write_jsonl(tmp_path / "a.jsonl", [{"id": n, "value": 0.9} for n in range(4)])
    result = run(truth, given, given, details=details)
    assert [result[name] for name in ("auc", "overall", "cllr", "c@1")] == [None, None, None, 1]
    assert result["against"]["auc"] is None
    assert "one class" in result["note"] and result["note"] in render(result)
    assert "\nauc" not in render(result)
