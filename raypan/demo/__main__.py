"""`python -m raypan.demo FOLDER`, from a checkout."""

import os
import shlex
import signal
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path

from raypan.cluster.local import LocalCluster, local_cluster
from raypan.core import catalog
from raypan.core.scores import Scores
from raypan.corpus.records import Source, flat
from raypan.demo import addresses
from raypan.evaluation.report import trivial
from raypan.reports.tables import table
from raypan.storage.uri import Uri
from raypan.utils.environment import NO_INSTANCE_ROLE
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng

CHECKOUT = Path(__file__).parents[2]

_SHARDED = "train.workers=2", "train.zero_stage=2", "train.device=cpu"
_RECIPES = {
    "verification/ngram-net": [*_SHARDED, "train.batch_size=32", "train.max_steps=100"],
    "style-change/trees": [],
}


def main(folder: Path) -> None:
    """Train and score a model for each task as submitted jobs, and print their measures."""
    store = folder / "mlflow.db"
    _say("Cutting pairs and documents from the State of the Union addresses")
    addresses.write(folder / "data")
    _say("Starting a Ray cluster on this machine")
    rows: list[list[str]] = []
    with local_cluster() as cluster:
        for recipe, own in _RECIPES.items():
            task, name = recipe.partition("/")[0], recipe.replace("/", "-")
            data, answers = folder / "data" / task, folder / name / "answers"
            places = {
                "data.train": data / "train",
                "data.validation": data / "validation",
                "output": folder / name,
                "tracking.uri": store,
            }
            where = [f"{key}={path}" for key, path in places.items()]
            _submit(cluster, "jobs/train.py", recipe, *own, *where, "overwrite=true")
            model = "-m", f"models:/{name}/latest", "--tracking-uri", str(store)
            _submit(cluster, "jobs/score.py", *model, "-i", str(data / "test"), "-o", str(answers))
            rows += _measures(task, data / "test", answers)
    print("\nOn presidents that the models never saw:\n")
    print(table(["task", "measure", "raypan", "chance", "one answer"], rows))
    raypan = Path(sys.executable).with_name("raypan")
    print("\nThe cluster has stopped. To browse the runs and the models in MLflow:\n")
    print("   ", shlex.join([str(raypan), "ui", "--tracking-uri", str(store)]))


def _submit(cluster: LocalCluster, *job: str) -> None:
    _say(f"ray job submit --working-dir . -- python {shlex.join(job)}")
    command = cluster.submit(CHECKOUT, "python", *job)
    if subprocess.run(command, env=os.environ | cluster.environment, stdout=sys.stderr).returncode:
        raise UserError(f"{job[0]} failed: its log is above")


def _measures(name: str, truth: Path, answers: Path) -> Iterator[list[str]]:
    task = catalog.task(name)
    records, _ = task.read_truth(Source(Uri.of(truth)))
    labels = flat(records, "labels")
    ours = task.measures(labels, task.read_answers(Uri.of(answers), records))
    draws = seeded_rng("chance").random((100, len(labels)))
    chance = [task.measures(labels, Scores(values, ())) for values in draws]
    for measure, value in ours.items():
        guessing = sum(each[measure] for each in chance) / len(chance)
        figures = value, guessing, trivial(task, labels)[measure]
        yield [name, measure, *(f"{figure:.3f}" for figure in figures)]


def _say(line: str) -> None:
    print(f"\n== {line}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ.update(NO_INSTANCE_ROLE)
    parser = ArgumentParser(
        "python -m raypan.demo", description="Train and score both tasks on a local Ray cluster."
    )
    parser.add_argument("folder", nargs="?", type=Path, default="runs/demo", help="for the results")
    try:
        main(parser.parse_args().folder.resolve())
    except UserError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted")
