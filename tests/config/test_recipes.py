import json
import re
from pathlib import Path

import pytest

from raypan.config import recipes
from raypan.core import catalog
from raypan.training.output import results
from raypan.utils.errors import UserError

SHIPPED = recipes.shipped()
TETRAGRAM = "verification/tetragram"


def load(recipe, *assignments):
    return catalog.load_recipe(
        str(recipe), recipes.parse_overrides(["data.train=in", *assignments])
    )


@pytest.mark.parametrize("name", SHIPPED)
def test_every_shipped_recipe_loads(name):
    needed = ["model.members=[one, two]"] if name == "style-change/average" else []
    settings = load(name, *needed)
    assert settings.task == name.partition("/")[0]
    assert type(settings.model) is catalog.model(settings.task, settings.model.name).Settings
    assert load(SHIPPED[name], *needed) == settings


@pytest.mark.parametrize("task", catalog.TASKS)
def test_every_model_has_a_recipe_of_its_name(task):
    trained = [name for name in catalog.models(task) if not catalog.model(task, name).made_by]
    assert {f"{task}/{name}" for name in trained} <= set(SHIPPED)


def test_a_value_takes_its_keys_type_and_the_last_one_wins():
    keys = ["output=007", "seed=1", "seed=007", "train.learning_rate=1e-4", "overwrite=true"]
    settings = load(TETRAGRAM, *keys, "tracking.alias=null", "data.columns.text1=a=b")
    assert (settings.output, settings.seed, settings.overwrite) == ("007", 7, True)
    assert (settings.train.learning_rate, settings.tracking.alias) == (1e-4, None)
    assert settings.data.columns == {"text1": "a=b"}


@pytest.mark.parametrize(
    ("wrong", "nearest"),
    [
        ("train.max_step", "train.max_steps"),
        ("trian.workers", "train.workers"),
        ("max_steps", "train.max_steps"),
        ("model.vocab", "model.vocabulary"),
        ("sed", "seed"),
    ],
)
def test_an_unknown_key_suggests_the_nearest(wrong, nearest):
    with pytest.raises(UserError) as error:
        load(TETRAGRAM, f"{wrong}=1")
    assert str(error.value) == f"unknown key {wrong}. Did you mean {nearest}?"


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("train.zero_stage=4", "train.zero_stage=4: input should be less than or equal to 3"),
        ("train.workers=two", "train.workers=two: input should be a valid integer"),
        ("train.learning_rate=nan", "train.learning_rate=nan: "),
        ("model.vocabulary=0", "model.vocabulary=0: "),
        ("output=", "output=: "),
        ("train=3", "train=3: "),
        ("model.name.first=3", "unknown key model.name.first"),
        ("data.encoding=utf-9", "unknown encoding 'utf-9'"),
        ("data.split.method=author", "Did you mean authors?"),
        ("model.name=tetragrams", "Did you mean tetragram?"),
        ("task=verify", "unknown task 'verify'"),
        ("tracking.alias=latest", "MLflow reserves 'latest'"),
        ("seed", "'seed' is not KEY=VALUE"),
    ],
)
def test_a_bad_value_gets_one_line(assignment, message):
    with pytest.raises(UserError, match=re.escape(message)) as error:
        load(TETRAGRAM, assignment)
    assert "\n" not in str(error.value)


def test_the_training_data_is_required():
    with pytest.raises(UserError, match=r"data\.train is required"):
        catalog.load_recipe(TETRAGRAM)


def test_an_unknown_recipe_suggests_the_nearest(tmp_path):
    with pytest.raises(UserError, match=f"Did you mean {TETRAGRAM}"):
        load("tetragram")
    with pytest.raises(UserError, match=r"mine\.yaml: no such file"):
        load(tmp_path / "mine.yaml")


def test_a_recipe_extends_a_shipped_one_or_one_beside_it(tmp_path):
    (tmp_path / "a.yaml").write_text(f"extends: {TETRAGRAM}\nseed: 1\nmodel: {{sample: 5}}")
    (tmp_path / "b.yaml").write_text("extends: a.yaml\nseed: 2\ntrain.epochs: 3")
    settings = load(tmp_path / "b.yaml", "train.epochs=4")
    assert (settings.model.vocabulary, settings.model.sample) == (3000, 5)
    assert (settings.seed, settings.train.epochs) == (2, 4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"extends: mine.yaml", "mine.yaml: the recipe extends itself"),
        (b"extends: ./mine.yaml", "mine.yaml: the recipe extends itself"),
        (b"extends: verification/tetragrm", f"Did you mean {TETRAGRAM}?"),
        (b"seed: 1\n  task: : x", "mine.yaml:2: not valid YAML"),
        (b"output: caf\xe9", "mine.yaml: not valid YAML"),
        (b"", "mine.yaml: must hold keys"),
        (b"seed: 1", "needs task and model.name"),
    ],
)
def test_a_broken_recipe_gets_a_message(tmp_path, content, message):
    (tmp_path / "mine.yaml").write_bytes(content)
    with pytest.raises(UserError, match=re.escape(message)):
        load(tmp_path / "mine.yaml")


def test_a_section_left_empty_changes_nothing(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        f"extends: {TETRAGRAM}\nmodel:\ndata:\ntrain:\n  # epochs: 2"
    )
    assert load(tmp_path / "mine.yaml") == load(TETRAGRAM)


def stored(folder, settings):
    (folder / "model").mkdir(parents=True)
    (folder / "settings.json").write_text(json.dumps(results.shown(settings)))
    return folder / "settings.json"


@pytest.mark.parametrize("name", SHIPPED)
def test_a_runs_settings_repeat_it_in_another_folder(name, tmp_path):
    needed = ["model.members=[one, two]"] if name == "style-change/average" else []
    own = "tracking.tags.a.b=\U0001f600", "train.learning_rate=1e-5", *needed
    file = stored(tmp_path, load(name, *own, f"output={tmp_path}", "overwrite=true"))
    assert catalog.load_recipe(str(file)) == load(name, *own)
    assert not load(file, "overwrite=true").overwrite
    assert load(file, "output=other", "seed=3") == load(name, *own, "output=other", "seed=3")


def test_a_repetition_never_goes_into_the_runs_folder(tmp_path):
    file = stored(tmp_path / "run", load(TETRAGRAM, "output=first"))
    (tmp_path / "link").symlink_to(file.parent)
    with pytest.raises(UserError, match=r"name its settings\.json"):
        load(file.parent)
    for output in "first", tmp_path / "link", f"file://{file.parent}/", file.parent / "model":
        with pytest.raises(UserError, match="holds the run that is repeated"):
            load(file, f"output={output}", "overwrite=true")


def test_a_repetition_keeps_the_backbones_commit(tmp_path):
    file = stored(tmp_path, load("style-change/nli"))
    (tmp_path / "model" / "origin.json").write_text('{"commit": "abc"}')
    assert load(file).model.revision == "abc"
    assert load(file, "model.backbone=other").model.revision is None


def test_a_released_runs_settings_still_load(tmp_path):
    note = Path(__file__).parents[1] / "released/format-1/unfinished/unfinished.json"
    released = json.loads(note.read_text())["settings"]
    (tmp_path / "settings.json").write_text(json.dumps(released))
    again = catalog.load_recipe(str(tmp_path / "settings.json"))
    assert not results.changed_settings(released, again)


def test_tags_are_text_however_they_are_given(tmp_path):
    recipe = tmp_path / "mine.yaml"
    recipe.write_text(f"extends: {TETRAGRAM}\ntracking: {{tags: {{a: 2026-01-31, b: true, c: 1}}}}")
    tags = load(recipe, "tracking.tags.c=null", "tracking.tags.a.x=007").tracking.tags
    assert tags == {"a": "2026-01-31", "b": "true", "a.x": "007"}
    assert load(TETRAGRAM, "tracking.tags={a: 007}").tracking.tags == {"a": "007"}
    for wrong in "tracking.tags=a", "tracking.tags.raypan.job=a", "tracking.tags.a?=b":
        with pytest.raises(UserError, match=r"^tracking\.tags"):
            load(TETRAGRAM, wrong)
