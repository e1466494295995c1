"""Runs a sweep's missing cells, as many at a time as fit, under one MLflow run."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raypan.cluster import resources, session
from raypan.cluster.data import RayMapper
from raypan.config.settings import Settings
from raypan.core import catalog
from raypan.core.classical import ClassicalModel
from raypan.corpus.builder import CorpusBuilder
from raypan.storage import ownership
from raypan.storage.lock import locked
from raypan.storage.uri import Uri
from raypan.tracking import location
from raypan.tracking.loader import load_model
from raypan.tracking.run import Run
from raypan.training.datasets import read_datasets
from raypan.training.output import results
from raypan.training.sweeps import summary
from raypan.training.sweeps.grid import Cell, Sweep
from raypan.utils.environment import library_defaults
from raypan.utils.errors import UserError, first_line
from raypan.utils.progress import Progress

log = logging.getLogger(__name__)

_STATE = "sweep.json"

Metrics = dict[str, Any]


def run_sweep(sweep: Sweep) -> list[summary.Row]:
    """Train each cell that has no result for its settings and data, and return the table's rows."""
    with ExitStack() as stack:
        is_ours = {"format", "run", "axes"} <= (sweep.output / _STATE).json_object().keys()
        ownership.check(sweep.output, [_STATE], [_STATE] if is_ours else [])
        lock = stack.enter_context(locked(sweep.output))
        found = {cell.name: results.finished(cell.folder, cell.settings) for cell in sweep.cells}
        if finished := {name: metrics for name, metrics in found.items() if metrics}:
            stack.enter_context(session.connected())
            finished = _of_the_same_data(sweep.cells, finished, lock.scratch)
        missing = [cell for cell in sweep.cells if cell.name not in finished]
        for cell in missing:
            results.check_writable(cell.folder, cell.settings)
        log.info(f"{len(finished)} of {len(sweep.cells)} cells are done; running {len(missing)}")
        run = stack.enter_context(_parent(sweep))
        state = {"format": 1, "run": run.id, "axes": sweep.axes}
        (sweep.output / _STATE).write_json(state)
        progress = Progress("Cells", len(missing))
        for cell, result in _run(missing, run.id):
            if isinstance(result, str):
                log.warning(f"{cell.name} failed: {result}")
            else:
                finished[cell.name], measure = result, cell.measure
                log.info(f"{cell.name}: {measure} {result[measure]:.3f}, {result['status']}")
                if not result["version"]:
                    kept = f"its results are kept in {cell.folder}"
                    log.warning(f"{cell.name} is not in MLflow: {kept}. The same command logs them")
            progress.advance(1)
        rows = summary.rows(sweep, finished)
        text = summary.render(sweep.axes, rows)
        lock.check()
        (sweep.output / _STATE).write_json(state | {"rows": rows})
        run.json(_STATE, state | {"rows": rows})
        run.text("summary.txt", text)
        run.describe(f"```\n{text}\n```")
        run.metrics({"cells": len(sweep.cells), "failed": len(sweep.cells) - len(finished)})
    return rows


def _of_the_same_data(
    cells: Sequence[Cell], finished: Mapping[str, Metrics], scratch: Uri
) -> dict[str, Metrics]:
    """Keep the results whose data and parent have the content that they had in training."""
    fingerprints: dict[tuple[str, str, int], dict[str, str] | None] = {}
    fingerprint_of = cache(lambda name, store: load_model(name, store)[0].fingerprint())
    kept = {}
    for cell in (cell for cell in cells if cell.name in finished):
        settings, metrics = cell.settings, finished[cell.name]
        key = settings.task, settings.data.model_dump_json(), settings.seed
        if key not in fingerprints:
            fingerprints[key] = _fingerprints(settings, scratch)
        if (data := fingerprints[key]) is None:
            continue
        changes = results.changed_data(metrics["data"], data)
        if name := settings.train.init_from:
            parent = {"fingerprint": fingerprint_of(name, settings.tracking.uri)}
            changes += results.changed_parent(metrics["parent"], parent)
        if changes:
            log.info(f"{cell.name} is out of date: {'; '.join(changes)}")
        else:
            kept[cell.name] = metrics
    return kept


def _fingerprints(settings: Settings, scratch: Uri) -> dict[str, str] | None:
    """It is None for data that cannot be read, whose cells then fail and give the cause."""
    with suppress(UserError), scratch.scratch() as folder:
        builder = CorpusBuilder(folder, RayMapper())
        return read_datasets(settings, catalog.task(settings.task), builder, RayMapper())[1]
    return None


def _parent(sweep: Sweep) -> Run:
    tracking, state = sweep.cells[0].settings.tracking, sweep.output / _STATE
    if state.exists():
        with suppress(UserError):  # The store may be another one now.
            return Run.reopen(tracking.uri, state.read_json()["run"], sweep.output)
    name = tracking.run_name or f"sweep {sweep.name}"
    run = Run.start(tracking.uri, tracking.experiment, name, "sweep", keep=sweep.output)
    run.tags(tracking.tags, prefix="")
    return run


def _run(cells: Sequence[Cell], parent: str) -> Iterator[tuple[Cell, Metrics | str]]:
    """Yield each cell's metrics, or why it failed. A cell's driver is a task on this node."""
    if not cells:
        return
    with session.connected():
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        task = ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=here)(_train)
        waiting = [(cell, *_sized(cell.settings, len(cells))) for cell in cells]
        running: dict[Any, tuple[Cell, float]] = {}
        while waiting or running:
            while waiting and sum(each for _, each in running.values()) + waiting[0][2] <= 1.001:
                cell, settings, share = waiting.pop(0)
                running[task.remote(settings, cell.name, parent, os.getcwd())] = cell, share
            (done,), _ = ray.wait(list(running))
            try:
                result = ray.get(done)
            except ray.exceptions.RayError as error:
                result = first_line(getattr(error, "cause", None) or error)
            yield running.pop(done)[0], result


def _sized(settings: Settings, cells: int) -> tuple[Settings, float]:
    """Return a cell's settings with its threads, and its share of the cluster."""
    train, workers, cores = settings.train, settings.train.workers or 1, resources.total("CPU")
    most = int(max(resources.on_nodes("CPU")))
    threads = train.threads or max(min(cores // (cells * workers), most), 1)
    if issubclass(catalog.model(settings.task, settings.model.name), ClassicalModel):
        share = 1 / max(most, 1)  # It is fitted in its driver, on one CPU.
    elif train.device != "cpu" and resources.total("GPU"):
        share, threads = workers / resources.total("GPU"), train.threads or 1
    else:
        share = workers * threads / max(cores, 1)
    tracking = settings.tracking.model_copy(update={"uri": location.resolve(settings.tracking.uri)})
    changed = {"train": train.model_copy(update={"threads": threads}), "tracking": tracking}
    return settings.model_copy(update=changed), min(share, 1)


@library_defaults()
def _train(settings: Settings, name: str, parent: str, folder: str) -> Metrics:
    from raypan.training.job import train

    os.chdir(folder)  # Relative paths mean what they do for the sweep's own driver.
    return train(settings, name, parent)
