import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from raypan.config.settings import Data
from raypan.core.metadata import ModelMetadata
from raypan.core.metrics import expected_calibration_error
from raypan.core.predictor import CARD, Predictor
from raypan.core.scores import Scores
from raypan.evaluation.report import report, worst_mistakes
from raypan.reports import plots
from raypan.reports.training_pages import documented
from raypan.storage.uri import Uri
from raypan.utils.hashing import seeded_rng
from raypan.utils.notices import percent
from tests import corpora, trained
from tests.trained import noted

pytestmark = pytest.mark.slow

HOSTILE = (
    "</title></p><script>window.ran=1</script><img src=x.png onerror=window.ran=1>"
    " {{ 7*7 }} $\\frac{$ &lt; \"'"
)
NAME = "<img src=x onerror=window.ran=1>$\\frac{$"
_FLAGS = """--disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_FLAGS.split())


@pytest.fixture
def opened(browser):
    """Without the page's own content policy, which would hide a fault in the escaping."""
    context = browser.new_context(bypass_csp=True, offline=True)

    def open_(file):
        page, requests, address = context.new_page(), [], Path(file).resolve().as_uri()
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        assert requests == [address]
        assert page.evaluate("window.ran") is None
        assert page.locator("script, img, iframe").count() == 0
        page.set_viewport_size({"width": 400, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        return page

    yield open_
    context.close()


def answers(file, values):
    rows = [{"id": f"{HOSTILE}{n}", "value": value} for n, value in enumerate(values)]
    return corpora.write_jsonl(Path(file), rows)


def truth(labels):
    rows = [
        {"id": f"{HOSTILE}{n}", "text1": f"{HOSTILE} {n}", "text2": "x" * 500, "same": bool(same)}
        for n, same in enumerate(labels)
    ]
    return corpora.write_jsonl(Path("table.jsonl"), rows)


def test_a_comparison_shows_its_features_and_texts(raypan, opened):
    for name, writer in (NAME, 50), ("b.txt", 50), ("c.txt", 51):
        Path(name).write_text(f"{HOSTILE} {corpora.prose(writer, name, 500)}")
    done = raypan(
        *("compare", "-m", trained.verifier(), NAME, "c.txt", "b.txt", "--json", "--html", "a.html")
    )
    page, result = opened("a.html"), json.loads(done.out)
    assert NAME in page.title()
    assert page.inner_text(".lead") == result["summary"]
    assert page.locator(".text").all_inner_texts() == [Path(n).read_text() for n in (NAME, "b.txt")]
    shown = [each.replace("␣", " ") for each in page.locator("code").all_text_contents()]
    assert shown == [each["spelling"] for each in result["features"]] != []
    assert page.locator(".spread b").inner_text() == percent(result["probability"])
    assert page.locator(".columns i").count() == 0
    assert result["provenance"]["command"] in page.inner_text(".record")
    assert page.locator(".candidates tr").last.inner_text().startswith("None of these")
    marks = page.locator(".text mark").evaluate_all("all => all.map(m => [m.title, m.innerText])")
    assert marks and all(
        words.lower().strip() in title
        for title, words in marks
        if "_" not in title and " " not in title
    )
    assert not page.locator("code").first.is_visible()
    page.emulate_media(media="print")
    assert page.locator("code").first.is_visible()


def test_a_page_shows_every_warning_and_the_scores_of_its_own_population(raypan, opened):
    predictor = Predictor.load(Uri.of(trained.verifier()))
    population = {"authors": 40, "same": [1.5, 0.1, -1.0], "different": [-1.0] * 5}
    noted(predictor, population=population).save(Uri.of("model"))
    Path("known").mkdir()
    for name, words in (
        ("a.txt", 225),
        ("known/b.txt", 500),
        ("known/c.txt", 0),
        (f"known/{NAME}", 9),
    ):
        Path(name).write_text(corpora.prose(50, name, words) if words else "")
    done = raypan("compare", "-m", "model", "a.txt", "known", "--json", "--html", "a.html")
    page, warnings = opened("a.html"), json.loads(done.out)["warnings"]
    assert len(warnings) > 2 and NAME in " ".join(warnings)
    for media in "screen", "print":
        page.emulate_media(media=media)
        assert page.locator(".warning").all_inner_texts() == [f"Warning: {w}." for w in warnings]
        assert all(each.is_visible() for each in page.locator(".warning, .record dd").all())
    assert page.locator(".spread").count() == page.locator(".population b").count() == 1
    assert page.locator(".rates tr").last.inner_text().split() == [
        *("5", "by", "two", "authors", "5", "(100.0%)", "0", "(0.0%)", "0", "(0.0%)")
    ]


def test_a_folder_of_texts_gets_one_table_and_a_grouping(raypan, opened):
    Path("texts").mkdir()
    for name, writer in (NAME, 50), ("b", 50), ("c", 51), ("d", 51):
        Path(f"texts/{name}.txt").write_text(corpora.prose(writer, name, 500))
    for writer in 50, 51:
        Path(f"{writer}.txt").write_text(corpora.prose(writer, 0, 500))
    model = "-m", trained.verifier()
    raypan("compare", *model, "texts", "50.txt", "51.txt", "--html", "a.html")
    cells = opened("a.html").locator("td:nth-child(-n + 2)").all_inner_texts()
    assert cells[:2] == [f"texts/{NAME}.txt", "50.txt"] and len(cells) == 8

    result = json.loads(raypan("group", *model, "texts", "--json", "--html", "a.html").out)
    page, ids = opened("a.html"), [each for own in result["groups"] for each in own]
    assert page.inner_text(".lead") == result["summary"]
    assert page.locator(".groups li").all_inner_texts() == ids and f"{NAME}.txt" in ids
    assert sorted(page.locator(".map title").all_text_contents()) == sorted(ids)
    leaves = page.locator(".tree li bdi").all_inner_texts()
    assert sorted([sorted(leaves[:2]), sorted(leaves[2:])]) == result["groups"]


def test_a_document_has_its_changes_marked_in_the_text(raypan, opened):
    longest = max(trained.corpus("style-change").read(), key=lambda each: sum(each.labels))
    paragraphs = [*longest.texts, HOSTILE]
    Path(NAME).write_text("\n\n".join(paragraphs))
    done = raypan("segment", "-m", trained.segmenter(), NAME, "--json", "--html", "a.html")
    page, boundaries = opened("a.html"), json.loads(done.out)["boundaries"]
    assert page.locator(".text").all_inner_texts() == paragraphs
    marked = page.locator(".change + .paragraph small").all_inner_texts()
    assert marked == [str(each["line"]) for each in boundaries if each["change"]] != []


def test_an_evaluation_sets_two_systems_side_by_side(raypan, opened):
    ours = answers(f"runs/{NAME}/answers.jsonl", [0.8, 0.9, 0.2, 0.6, 0.95, 0.5])
    theirs = answers("runs/other/answers.jsonl", [0, 1, 1, 1, 0, 0])
    line = "evaluate", "-i", truth([0, 1] * 3), "-a", ours, "--against", theirs, "--json"
    printed = raypan(*line, "--html", "a.html").out
    assert printed == raypan(*line).out
    page, result = opened("a.html"), json.loads(printed)
    assert page.title() == f"{NAME} against other"
    assert page.locator("svg").count() == 6
    overall = result["against"]["overall"]
    assert all(f"{overall[key]:.3f}" in page.inner_text(".headline") for key in ("first", "second"))
    assert "length 100-299" in page.inner_text("body")
    assert page.locator("summary bdi").all_inner_texts() == [f"{HOSTILE}4", f"{HOSTILE}0"]
    assert page.inner_text("details .text") == f"{HOSTILE} 4"
    assert not Path("mlflow.db").exists()


def test_a_named_store_gets_the_page_even_of_one_class(raypan):
    from mlflow import MlflowClient

    store = f"sqlite:///{Path.cwd()}/store.db"
    line = "evaluate", "-i", truth([1, 1]), "-a", answers("answers.jsonl", [1, 1])
    raypan(*line, "--html", "a.html", "--tracking-uri", store)
    client = MlflowClient(store)
    (run,) = client.search_runs([client.get_experiment_by_name("raypan").experiment_id])
    kept = Path(Uri.of(run.info.artifact_uri).path, "evaluation.html").read_text()
    assert kept == Path("a.html").read_text()
    assert "both classes" in kept and run.data.metrics["F1"] == 1


def test_the_curves_agree_with_the_measures():
    rng = seeded_rng("curves")
    labels = rng.integers(2, size=50_000)
    values = ((rng.random(len(labels)) + 0.3 * labels) / 1.3).clip(0.2, 0.9)
    across, up = plots.roc_points(labels, values)
    assert len(across) <= 400
    assert np.trapezoid(up, across) == pytest.approx(roc_auc_score(labels, values), abs=1e-3)
    said, seen, counts = plots.reliability_points(labels, values)
    error = np.average(abs(said - seen), weights=counts)
    assert error == pytest.approx(expected_calibration_error(labels, values))


def test_a_mistake_has_the_paragraphs_of_its_own_boundary():
    corpus = trained.corpus("style-change")
    values = seeded_rng("mistakes").random(len(corpus.labels))
    found = worst_mistakes(corpus.records, Scores(values, (), 0.4), corpus.store)
    records = {each.id: each for each in corpus.read()}
    assert found[0].value == values[corpus.labels == 0].max()
    for each in found:
        assert each.texts == records[each.id].texts[each.place - 1 : each.place + 1]
        assert each.label == records[each.id].labels[each.place - 1] != (each.value > 0.4)


def publish(folder):
    predictor = Predictor.load(Uri.of(folder))
    corpus = trained.corpus(predictor.task.name)
    scores = predictor.score(corpus.read())
    reports = {"validation": report(predictor.task, corpus.records, scores)}
    data, sets = Data(train=f"/home/own/`{NAME}"), {"train": corpus, "validation": corpus}
    return predictor, reports, *documented(predictor, data, sets, {"validation": scores}, reports)


@pytest.mark.parametrize("model", [trained.verifier, trained.segmenter])
def test_training_gets_its_pages_and_a_card_that_decides_nothing(model, tmp_path):
    before, reports, after, made = publish(model())
    assert set(made) == {f"pages/{name}" for name in (CARD, "validation.html", "example.html")}
    after.save(Uri.of(tmp_path))
    card = (tmp_path / CARD).read_text()
    assert card == made[f"pages/{CARD}"]
    figure = reports["validation"]["measures"][before.task.headline]
    for fact in "evidence, not proof", f"| {figure:.3f} |", "times 1.100", f"`own/'{NAME}`":
        assert fact in card
    (tmp_path / CARD).write_text("The owner's own notes.")
    assert Predictor.load(Uri.of(tmp_path)).fingerprint() == before.fingerprint()
    assert (
        "not calibrated"
        in replace(before, metadata=ModelMetadata()).uncalibrated().files()[CARD].decode()
    )


def test_a_page_that_fails_costs_only_that_page(monkeypatch, caplog):
    monkeypatch.setattr("raypan.reports.training_pages.document_page", lambda *_: 1 / 0)
    assert set(publish(trained.segmenter())[-1]) == {f"pages/{CARD}", "pages/validation.html"}
    assert "example.html could not be made" in caplog.text


def test_style_change_answers_in_parquet_keep_their_probabilities(raypan):
    data, results = trained.segmenter().parent / "style-change", []
    for form in "pan", "parquet":
        raypan(
            "score", "-m", trained.segmenter(), "-i", data, "-o", form, "--format", form, "--local"
        )
        results.append(
            json.loads(raypan("evaluate", "-i", data, "-a", form, "--details", "--json").out)
        )
    assert results[0]["f1_score"] == results[1]["f1_score"]
    assert ["ece" in each for each in results] == [False, True]


def test_the_curves_of_likelihood_ratios():
    labels, ratios = np.array([0, 0, 0, 0, 1, 1]), np.array([-2, -1, 0, 1, 0, 2.0])
    alarms, found = plots.log_roc_points(labels, ratios)
    assert (alarms.tolist(), found.tolist()) == ([0.25, 0.5, 0.75, 1], [0.5, 1, 1, 1])
    assert plots.tippett_points(ratios[:4], np.array([-3, 0, 1.5])).tolist() == [1, 0.5, 0]
