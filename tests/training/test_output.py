"""Which job may write to an output folder, and whether it goes on or starts afresh."""

import pytest

from raypan.config import recipes
from raypan.core import catalog
from raypan.training.output import results
from raypan.training.output.checkpoints import Checkpoint, Checkpoints
from raypan.training.output.unfinished import UnfinishedRun, folder_for
from raypan.utils.errors import UserError


def settings_of(*overrides):
    return catalog.load_recipe(
        "style-change/nli", recipes.parse_overrides(["data.train=a", *overrides])
    )


def left_by(settings):
    folder = folder_for(settings)
    UnfinishedRun("run", results.shown(settings), {"train": "1"}, settings.overwrite).write(folder)
    Checkpoint(Checkpoints(folder).new_folder(1), {}, {}).complete()
    return folder


def goes_on(folder, settings):
    earlier = UnfinishedRun.read(folder)
    return earlier.allows(folder, settings, earlier.changed_settings(settings))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("before", "now", "expected"),
    [
        ("", "train.workers=3 train.zero_stage=1 data.train=moved tracking.alias=b", True),
        ("", "overwrite=true", False),
        ("overwrite=true", "overwrite=true", True),
        ("overwrite=true", "overwrite=true seed=1", False),
    ],
)
def test_a_run_goes_on_or_starts_afresh(before, now, expected):
    folder = left_by(settings_of(*before.split()))
    assert goes_on(folder, settings_of(*now.split())) == expected


def test_a_refusal_names_each_change_and_comes_only_with_something_to_lose():
    folder, other = left_by(settings_of()), settings_of("seed=1", "train.max_steps=9")
    with pytest.raises(UserError, match=r"seed was 0 and is 1; train\.max_steps was null and is 9"):
        goes_on(folder, other)
    Checkpoints(folder).clear()
    assert not goes_on(folder, other)


def test_a_default_output_is_found_again_until_its_run_is_finished():
    folder = left_by(settings_of())
    assert folder_for(settings_of("seed=1")) != folder == folder_for(settings_of())
    (folder / results.UNFINISHED).remove()
    assert folder_for(settings_of()) != folder
