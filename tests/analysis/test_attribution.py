import json
import string
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import raypan as package
from raypan.analysis import verdicts
from raypan.analysis.comparison import compare_each
from raypan.core import guards
from raypan.core.model import Feature
from raypan.core.predictor import Predictor
from raypan.reports.marking import marked
from raypan.storage.uri import Uri
from raypan.text import repairs
from raypan.utils.hashing import seeded_rng
from tests import corpora, trained

GREEK = str.maketrans(string.ascii_lowercase, "".join(map(chr, range(0x3B1, 0x3CB))))
CIPHER = str.maketrans(string.ascii_lowercase, "ocbtevkhuqgrnmapjlsdifwxyz")


def text(writer, piece):
    return corpora.prose(writer, f"new {piece}", 500)


def known(writers=(0, 1, 2), pieces=3, table=None):
    return {
        f"w{writer}": [text(writer, n).translate(table or {}) for n in range(pieces)]
        for writer in writers
    }


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content)


def shares(result):
    return {each.name: each.probability for each in result.candidates}


@pytest.fixture(scope="module")
def model():
    return package.load(trained.verifier())


def test_the_shares_add_up_and_closed_drops_none_of_these(model):
    present, absent = (model.compare(text(writer, 9), known()) for writer in (1, 7))
    assert (present.author, absent.verdict) == ("w1", "none of these")
    closed = model.compare(text(7, 9), known(), closed=True)
    assert closed.none_of_these == 0 and closed.verdict != "none of these"
    for result in present, absent, closed:
        assert sum(shares(result).values()) + result.none_of_these == pytest.approx(1)
    scaled = {name: share / (1 - absent.none_of_these) for name, share in shares(absent).items()}
    assert shares(closed) == pytest.approx(scaled)
    assert sum(each.verdict == "same author" for each in present.candidates) == 1


def test_more_candidates_take_more_evidence():
    few, many = (verdicts.shares(np.log([50] + [0.01] * rest), False) for rest in (1, 19))
    assert few[0] > verdicts.NAMED > many[0]
    assert verdicts.shares(np.zeros(4), False).tolist() == [0.125] * 4 + [0.5]


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_candidates_and_texts_changes_nothing(model, seed):
    rng = seeded_rng("order", seed)
    given = {f"w{n}": known([n], rng.integers(1, 4))[f"w{n}"] for n in range(4)}
    turned = {name: given[name][::-1] for name in rng.permutation(list(given)).tolist()}
    first, second = (model.compare(text(seed + 2, 9), each) for each in (given, turned))
    assert shares(first) == pytest.approx(shares(second), rel=1e-4)
    assert first.leave_one_out == second.leave_one_out


def test_leaving_one_work_out_shows_when_the_candidates_cannot_be_told_apart(model):
    good = model.compare(text(0, 9), known()).leave_one_out
    assert (good.texts, good.ranked_first, good.wrongly_named, good.named_when_absent) == (
        9,
        9,
        0,
        0,
    )
    mixed = {f"folder {n}": [text(writer, n) for writer in range(4)] for n in range(3)}
    found = model.compare(text(0, 9), mixed)
    assert found.author is None and found.leave_one_out.ranked_first <= 6
    assert model.compare(text(0, 9), known(pieces=1)).leave_one_out is None


def test_the_chapters_of_a_work_are_left_out_together(raypan):
    for name, writer in ("ann/x", 0), ("ann/y", 1), ("bo/x", 1), ("bo/y", 0):
        for chapter in range(2):
            write(f"known/{name}/{chapter}.txt", text(writer, f"{name} {chapter}"))
    write("a.txt", text(0, 9))
    done = raypan("compare", "-m", trained.verifier(), "a.txt", "known")
    assert "ranked first for 0 of 8 known texts" in done.out


def test_a_folder_gets_what_each_text_gets_alone(raypan):
    for name, own in known().items():
        for number, each in enumerate(own):
            write(f"all/{name}/{number}.txt", each)
    for name, content in ("a", text(2, 9)), ("b", text(7, 9)), ("c", "Too short."):
        write(f"all/asked/{name}.txt", content)
    line = "compare", "-m", trained.verifier()
    done = raypan(*line, "all/asked", "all", "--json")
    assert "3 texts in all/asked cannot also be known" in done.err
    together = json.loads(done.out)["comparisons"]
    assert [each["author"] for each in together] == ["all/w2", None, None]
    alone = raypan(*line, "all/asked/b.txt", "all/w0", "all/w1", "all/w2", "--json")
    assert together[1] == json.loads(alone.out) | {"provenance": None}
    lines = raypan(*line, "all/asked", "all").out.splitlines()
    assert lines[0] == "3 texts: 1 attributed, 1 by someone else, 1 undecided."
    assert [each.split()[0] for each in lines[4:7]] == [f"all/asked/{n}.txt" for n in "abc"]
    assert "probability" in raypan(*line, "all/asked", "all/w2").out
    assert "holds all the known texts" in raypan(*line, "all", "all/w0", status=1).err


def test_a_shared_notice_or_a_copy_points_to_nobody(model):
    notice, given = corpora.prose(9, "notice", 400), known()
    plain = model.compare(text(7, 9), given)
    signed = given | {"w0": [f"{each} {notice}" for each in given["w0"]]}
    found = model.compare(f"{notice} {text(7, 9)}", signed)
    assert found.verdict == plain.verdict == "none of these"
    assert len(found.warnings) == 1 and "left out" in found.warnings[0]
    copied = model.compare(text(7, 9), given | {"copy": text(7, 9)})
    assert copied.author is None and "too little is left" in copied.warnings[0]


@pytest.mark.parametrize("writers", [[0], [0, 1, 2]])
def test_a_copy_among_the_known_texts_moves_no_ratio(model, writers):
    """These texts are strange to the model, so several candidates' become its reference."""
    asked, given = text(0, 9).translate(CIPHER), known(writers, table=CIPHER)
    plain = model.compare(asked, given)
    copied = model.compare(asked, given | {"w0": [*given["w0"], asked]})
    ratios = [[each.log10_lr for each in found.candidates] for found in (plain, copied)]
    assert all(ratios[0]) and ratios[1] == pytest.approx(ratios[0], abs=1e-9)


def test_a_candidate_who_cannot_be_judged_is_not_ruled_out(model):
    found = model.compare(text(7, 9), known([0, 1]) | {"brief": "A note."}, closed=True)
    assert found.author is None and found.candidates[0].name == "brief"
    assert found.candidates[0].verdict == "undecided" and "too short" in found.warnings[0]
    unjudged = model.compare("A note.", known())
    assert (unjudged.probability, unjudged.none_of_these) == (0.5, None)
    assert unjudged.summary.startswith("Undecided: the text is too short")


def test_any_script_is_read_but_a_language_is_no_evidence(model):
    found = model.compare(text(1, 9).translate(GREEK), known(table=GREEK), closed=True)
    assert (found.candidates[0].name, found.probability > 0.8) == ("w1", True)
    assert "the odds come from the default model" in found.warnings[0]
    for table in GREEK, CIPHER, dict.fromkeys(map(ord, ".,;?!:")):
        mixed = known([0, 1]) | known([2], table=table)
        assert model.compare(text(7, 9).translate(table), mixed, closed=True).author is None


def test_a_model_that_reads_pairs_attributes_but_does_not_group():
    model = package.load(trained.folder("verification/compression"))
    assert model.compare(text(1, 9), known(pieces=2)).candidates[0].name == "w1"
    with pytest.raises(package.UserError, match="reads two texts together"):
        model.group(known()["w0"])


@pytest.mark.parametrize("candidates", [[0], [0, 1]])
def test_each_text_is_inspected_once(model, candidates, monkeypatch):
    seen, inspect = [], guards.inspect
    monkeypatch.setattr(guards, "inspect", lambda *all_: seen.append(all_[2]) or inspect(*all_))
    json.dumps(asdict(model.compare(text(0, 9), known(candidates))), allow_nan=False)
    assert len(seen) == len(set(seen)) == 1 + 3 * len(candidates)


def test_known_texts_are_embedded_once_for_all_the_questioned(monkeypatch):
    predictor, seen = Predictor.load(Uri.of(trained.verifier())), []
    kind = type(predictor.model)
    encode = kind.encode_texts
    monkeypatch.setattr(kind, "encode_texts", lambda s, x: seen.extend(x) or encode(s, x))
    own = {f"k{n}": text(0, n) for n in range(3)}
    compare_each(predictor, {"a": text(0, 8), "b": text(1, 9)}, {"w0": own})
    assert len(seen) == len(set(seen)) == 5


@pytest.mark.parametrize("candidates", [[0], [0, 1]])
def test_each_text_is_repaired_once(model, candidates, monkeypatch):
    seen = []
    monkeypatch.setattr(repairs, "REPAIRS", [repairs.Repair("spy", lambda x: seen.append(x) or x)])
    authors = known(candidates)
    model.compare(text(0, 9), authors)
    assert len(seen) == 1 + sum(map(len, authors.values()))


@pytest.mark.parametrize(
    ("kind", "spelling", "expected"),
    [
        ("word", "on", ["On", "on"]),
        ("phrase", ", whilst", [", whilst"]),
        ("phrase", "don ' t", ["don\u2019t"]),
        ("frame", "on _ .", ["on ", "."]),
        ("word", "00", ["42"]),
        ("characters", " wh", ["wh"]),
        ("characters", "pon ", ["pon"]),
        ("characters", "o", []),
        ("word", "(", []),
    ],
)
def test_a_feature_is_marked_where_the_text_has_it(kind, spelling, expected):
    shown = "On ponds, whilst upon it, I don\u2019t go nowhere on 42."
    spans = marked(shown, [Feature(kind, spelling, 0.1, 1, 1)])
    assert "".join(words for words, _ in spans) == shown
    assert [words for words, feature in spans if feature] == expected
