import json
from statistics import mean, stdev

import pytest
from mlflow import MlflowClient

from raypan.config import recipes
from raypan.training.sweeps import grid, summary
from raypan.utils.errors import UserError
from tests import corpora


def load(name, *overrides):
    return grid.load(name, recipes.parse_overrides(overrides))


@pytest.mark.deployment
def test_a_later_call_runs_only_the_cells_that_failed_or_whose_data_changed(
    cluster, raypan, tmp_path
):
    (tmp_path / "grid.yaml").write_text(
        "recipe: style-change/random\nseeds: [0, 1]\ngrid: {data.train: [early, late]}\n"
    )
    corpora.write_documents(tmp_path / "early", 40)
    first = raypan("sweep", "grid.yaml", "output=out", status=1)
    assert "late / seed 0 failed" in first.err
    assert "2 failed" in first.out

    corpora.write_documents(tmp_path / "late", 40, seed=1)
    second = raypan("sweep", "grid.yaml", "output=out")
    assert "2 of 4 cells are done; running 2" in second.err
    client = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    (parent,) = client.search_runs(["1"], "tags.`raypan.job` = 'sweep'")
    children = client.search_runs(["1"], f"tags.mlflow.parentRunId = '{parent.info.run_id}'")
    assert len(children) == 4
    figures = [json.loads(f.read_text())["f1_score"] for f in tmp_path.glob("out/*/late*/metrics*")]
    spread = f"{mean(figures):.3f} ± {stdev(figures):.3f}"
    assert spread in second.out
    assert spread in parent.data.tags["mlflow.note.content"]

    (tmp_path / "early/problem-1.txt").touch()
    corpora.write_documents(tmp_path / "late", 40, seed=2)
    third = raypan("sweep", "grid.yaml", "output=out", "seeds=[0]")
    assert "late / seed 0 is out of date: data.train has other content" in third.err
    assert "1 of 2 cells are done; running 1" in third.err
    now = json.loads(next(tmp_path.glob("out/*/late_seed-0*/metrics*")).read_text())["f1_score"]
    assert now not in figures and f"{now:.3f}" in third.out


def test_a_table_shows_the_measure_that_its_published_figures_are_of(tmp_path):
    sweep = load("sweeps/verification-paper", "data.train=x", "grid.system=[longformer]")
    part = {"overall": 0.5, "overall_2020": 0.4}
    metrics = {"status": "ok", "validation": {"measures": part, "baseline": part}}
    rows = summary.rows(sweep, {cell.name: metrics for cell in sweep.cells})
    line = summary.render(sweep.axes, rows).splitlines()[2].split()
    assert line[2:6] == ["overall_2020", "0.400", "0.400", "0.963"]
    (file := tmp_path / "a.yaml").write_text("recipe: style-change/random\nmeasure: overall\n")
    with pytest.raises(UserError, match="style-change has no measure 'overall'"):
        load(str(file), "data.train=x")


def test_the_second_papers_grid_has_its_48_cells_and_their_figures():
    sweep = load("sweeps/style-change-paper", "pan23=/data")
    assert {" / ".join(cell.choices) for cell in sweep.cells} == set(sweep.published)
    assert len({cell.folder for cell in sweep.cells}) == 48
    assert sum(value in (0.464, 0.363, 0.344) for value in sweep.published.values()) == 10
    last = sweep.cells[-1].settings
    assert (last.model.truncation, last.train.warmup) == ("transition", 0.1)
    assert last.data.validation == "/data/hard/validation"


@pytest.mark.parametrize("name", recipes.shipped(sweeps=True))
def test_every_shipped_sweep_loads(name):
    variables = recipes.read_yaml(recipes.locate(name, recipes.shipped(sweeps=True))).get(
        "variables"
    )
    sweep = load(name, *(f"{each}=/data" for each in variables or ["data.train"]))
    assert set(sweep.published) <= {" / ".join(cell.choices) for cell in sweep.cells}
    assert len(sweep.cells) > 1


def test_the_command_line_narrows_a_grid_and_sets_what_a_model_has():
    narrow = "grid.system=[tetragram,longformer]", "data.split.method=paper", "seeds=[3,4]"
    cells = load("sweeps/verification-paper", "data.train=x", "model.backbone=b", *narrow).cells
    assert [cell.name for cell in cells] == [
        f"{system} / paper / seed {seed}"
        for system in ("tetragram", "longformer")
        for seed in (3, 4)
    ]
    assert cells[-1].settings.model.backbone == "b"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([], "pan23 is required"),
        (["pan23=x", "grid.level=[medum]"], "Did you mean medium"),
        (["pan23=x", "model.filters=3"], "no model of this sweep has it"),
        (["pan23=x", "train.max_step=3"], "Did you mean train.max_steps"),
    ],
)
def test_a_mistake_is_named_before_any_cell_runs(overrides, message):
    with pytest.raises(UserError, match=message):
        load("sweeps/style-change-paper", *overrides)


def test_a_submitted_sweep_has_a_default_output_that_lasts(tmp_path, monkeypatch):
    (uploaded := tmp_path / "runtime_resources/working_dir_files/package").mkdir(parents=True)
    monkeypatch.chdir(uploaded)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    sweep = grid.load("sweeps/verification-results", {"corpus": str(tmp_path)})
    assert sweep.output.path == str(tmp_path / "raypan/runs/sweep-verification-results")
