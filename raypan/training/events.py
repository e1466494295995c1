"""What the first worker tells the driver, and what the driver makes of it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from raypan.core.scores import Scores
from raypan.core.task import Task
from raypan.storage.stored_file import StoredFile
from raypan.utils.progress import Progress
from raypan.utils.redaction import masked

if TYPE_CHECKING:
    from raypan.tracking.run import Run

log = logging.getLogger(__name__)

ADVICE = (
    "Try collapse.action=restart, which restarts at a lower learning rate,"
    " or train.class_weights=true, train.warmup=0.1 or a larger train.batch_size."
)
Status = Literal["ok", "collapsed", "non-finite"]


@dataclass(frozen=True)
class Connected:
    transports: Sequence[str]  # NCCL's, if they are known.


@dataclass(frozen=True)
class Started:
    steps: int
    lr: float
    restarts: int
    done: int  # Steps that a checkpoint has already.


@dataclass(frozen=True)
class Stepped:
    step: int  # Here and in `Validated`, steps count on across restarts.
    since_last: int
    curves: Mapping[str, Any]


@dataclass(frozen=True)
class Saved:
    step: int
    stops: bool


@dataclass(frozen=True)
class Validating:
    records: int
    name: str  # Of the set.


@dataclass(frozen=True)
class Scored:
    """Says how many of its batches of a held-out set the first worker has scored."""

    done: int
    total: int


@dataclass(frozen=True)
class Validated:
    step: int
    measures: Mapping[str, float]


@dataclass(frozen=True)
class Diverged:
    status: str
    step: int


@dataclass(frozen=True)
class Finished:
    weights: StoredFile
    raw: Mapping[str, Scores]  # The best weights' scores on each held-out set.
    non_finite: bool
    summary: Mapping[str, Any]


@dataclass(frozen=True)
class Warned:
    """Carries a warning from any process of the run."""

    message: str


Event = (
    Connected
    | Started
    | Stepped
    | Saved
    | Validating
    | Scored
    | Validated
    | Diverged
    | Finished
    | Warned
)


def leaves_nothing_to_save(last: Event | None) -> bool:
    """Return whether a stop loses nothing: a validation follows a checkpoint or ends an attempt."""
    return last is None or isinstance(last, Validating | Scored)


class Reporter:
    """Shows progress, and writes it to the job's MLflow run."""

    def __init__(self, run: "Run", task: Task, trivial: Mapping[str, float]) -> None:
        self._run, self._task, self._trivial = run, task, trivial
        self._progress = Progress("Step", 0)
        self._scoring = Progress("Scored batches", 0)
        self._warnings: set[str] = set()
        self.finished: Finished | None = None

    def handle_failure(self, what: str) -> None:
        self._run.tags({"last_failure": masked(what)})

    def handle(self, event: Event) -> None:
        match event:
            case Connected([]):
                log.info("NCCL's transport is not known. With NCCL_DEBUG=INFO, its own log says")
            case Connected(transports):
                self._run.tags({"nccl.transports": ", ".join(transports)})
                log.info(f"NCCL connects the workers through {', '.join(transports)}")
            case Started(steps, lr, restarts, done):
                verb = f"Restart {restarts}:" if restarts else "Training for"
                log.info(f"{verb} {steps:,} steps at a learning rate of {lr:g}")
                if done:
                    log.info(f"Resumed after step {done:,}")
                self._progress = Progress("Step", steps, done)
            case Stepped(step, since_last, curves):
                self._run.metrics(curves, step, "train/")
                note = ", loss {loss:.4f}, {examples_per_second:.1f} examples/s".format(**curves)
                self._progress.advance(since_last, note)
            case Saved(step):
                log.info(f"Saved the checkpoint of step {step:,}")
            case Validating(records, "validation"):
                log.info(f"Validating on {records:,} {self._task.unit}")
            case Validating(records, name):
                log.info(f"Scoring the {records:,} {name} {self._task.unit} with the best weights")
            case Scored(0, total):
                self._scoring = Progress("Scored batches", total)
            case Scored(done, total) if done < total:  # A quick validation takes no extra line.
                self._scoring.advance(1)
            case Validated(step, measures):
                self._run.metrics(measures, step, "checkpoint/")
                self._run.metrics(self._trivial, step, "checkpoint/trivial/")
                name = self._task.headline
                log.info(f"{name} {measures[name]:.3f} (trivial {self._trivial[name]:.3f})")
            case Diverged(status, step):
                self._run.tags({"diverged": f"{status} at step {step}"})
                what = "it gives one answer" if status == "collapsed" else "it has diverged"
                log.warning(f"the run is {status} at step {step:,}: {what}. {ADVICE}")
            case Warned(message) if message not in self._warnings:
                self._warnings.add(message)
                log.warning(message)
            case Finished():
                self.finished = event
