"""What every bulk job is given, and what it opens: a model, a cluster and an MLflow run."""

import logging
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from raypan.cluster.mappers import open_mapper
from raypan.core.adaptation import adapted_to
from raypan.core.model import Runtime
from raypan.core.predictor import Predictor
from raypan.corpus.records import Source
from raypan.scoring.scorer import Scorer, model_stage
from raypan.storage.uri import Uri
from raypan.tracking import location
from raypan.tracking.loader import load_model
from raypan.utils.notices import AnswerCode
from raypan.utils.pipeline import Mapper, map_locally

if TYPE_CHECKING:
    from raypan.tracking.run import Run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobOptions:
    """The options that `score`, `search`, `embed` and `nightly` share."""

    model: str | None  # None is the default model.
    source: Source
    out: Uri
    form: str = "pan"
    local: bool = False
    runtime: Runtime = field(default_factory=Runtime)
    actors: int | None = None
    tracking_uri: str | None = None
    experiment: str = "raypan"
    max_rejects: int = 0
    reference: Source | None = None
    wait_seconds: float | None = None  # For an autoscaler's nodes.
    trust_remote_code: bool = False


class Session(ExitStack):
    """Opens each thing that a job needs on first use, and closes them all on exit.

    A job that finds nothing to do therefore starts no cluster.
    """

    def __init__(self, options: JobOptions) -> None:
        super().__init__()
        self.options = options

    @cached_property
    def predictor(self) -> Predictor:
        """Return the model, adapted to any reference texts.

        A model that runs on GPUs is adapted in an actor, since the driver's node may have none.
        """
        base, reference = self._loaded[0], self.options.reference
        if not reference:
            if base.only_ranks:
                log.warning(AnswerCode.ONLY_RANKS())
            return base
        stage = model_stage(adapted_to, self._placed(base))
        mapper = self.mapper if stage.wants_gpu else map_locally
        (adapted,) = mapper([reference], stage)
        return adapted

    @property
    def model_version(self) -> str:
        """Return a name for the model that a moved alias does not change."""
        name, reference = self._loaded[1], self.options.reference
        return f"{name}, adapted to {reference.uri}" if reference else name

    @cached_property
    def mapper(self) -> Mapper:
        options = self.options
        return self.enter_context(open_mapper(options.local, options.actors, options.wait_seconds))

    @cached_property
    def scorer(self) -> Scorer:
        """Return a scorer that runs in this process, or on the cluster's GPUs or CPUs."""
        predictor, mapper = self._placed(self.predictor), self.mapper
        if self.options.local:
            return Scorer(predictor, mapper)
        from raypan.cluster import resources

        resources.await_cpus(self.options.wait_seconds)
        device = "GPU" if predictor.model.runtime.gpu else "CPU"
        return Scorer(predictor, mapper, self.options.actors or max(resources.total(device), 1))

    def start_run(self, command: str, name: str) -> "Run":
        """Start an MLflow run that ends with the session, and log the options and the model."""
        from raypan.tracking.run import Run

        options = self.options
        run = self.enter_context(
            Run.start(options.tracking_uri, options.experiment, name, command, keep=options.out)
        )
        where = {"model": self.model_version, "input": options.source.uri, "output": options.out}
        how = {"format": options.form, "local": options.local, "max_rejects": options.max_rejects}
        run.params(where | how | asdict(options.runtime))
        run.uses(self.predictor)
        return run

    def send_kept_results(self) -> None:
        """Send MLflow what an earlier job left in the output while the store was down."""
        if any(name.startswith(location.KEPT) for name in self.options.out.files()):
            from raypan.tracking.outbox import send_kept

            send_kept(location.resolve(self.options.tracking_uri), self.options.out)

    @cached_property
    def _loaded(self) -> tuple[Predictor, str]:
        options = self.options
        return load_model(options.model, options.tracking_uri, options.trust_remote_code)

    def _placed(self, predictor: Predictor) -> Predictor:
        """Give the model the runtime of the processes that will run it."""
        runtime = self.options.runtime
        if self.options.local:
            runtime.check_here()
            return predictor.on(runtime)
        gpu = predictor.model.wants_gpu and runtime.gpu is not False and self._has_gpus
        return predictor.on(replace(runtime, gpu=gpu))

    @cached_property
    def _has_gpus(self) -> bool:
        from raypan.cluster import resources

        options, _ = self.options, self.mapper  # Opening the mapper joins the cluster.
        setting = "--device gpu" if options.runtime.gpu else None
        if not (found := resources.await_gpus(setting, options.actors, options.wait_seconds)):
            log.info("Scoring on CPUs: the cluster has no GPU")
        return found
