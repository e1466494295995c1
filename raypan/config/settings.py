"""The tree of a training run's settings. A model's own settings are beside the model."""

import codecs
import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SerializeAsAny

from raypan.utils.redaction import remember
from raypan.utils.storage.uri import Uri


def known_encoding(name: str) -> str:
    try:
        "text".encode(name)  # Refuses codecs, such as base64, that are not for text.
        return codecs.lookup(name).name.removesuffix("-sig")
    except (LookupError, UnicodeError):
        raise ValueError(f"unknown encoding {name!r}") from None


def is_reserved_alias(alias: str | None) -> bool:
    """MLflow keeps these for its own names of versions."""
    return bool(re.fullmatch(r"latest|v\d+", alias or "", re.IGNORECASE))


def _checked_name(name: str) -> str:
    """pydantic's own check of a length refuses a file's name that is not UTF-8."""
    if not name:
        raise ValueError("string should have at least 1 character")
    remember([name])  # It may be a URI with a secret.
    return name


Precision = Literal["auto", "fp32", "bf16"]
Compile = Literal["auto", "always", "never"]
Device = Literal["auto", "cpu", "gpu"]
Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(gt=0, lt=1)]
Name = Annotated[str, AfterValidator(_checked_name)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )


class ModelSettings(Section):
    name: str
    """Which of the task's models this is."""
    former_defaults: ClassVar[dict[str, Any]] = {}  # Those of raypan 0.1.0 that have changed.

    def as_formerly(self) -> Self:
        """What the same recipe meant in that release."""
        fields, former = type(self).model_fields, self.former_defaults.items()
        changed = {key: value for key, value in former if getattr(self, key) == fields[key].default}
        return self.model_copy(update=changed)


class Split(Section):
    method: str = "auto"
    """How to split when there is no `data.validation`. Verification: `authors`, `paper`,
    `author-fandom` or `pairs`. Style change: `documents`. `auto` is `authors` where known."""
    fraction: Share = 0.2
    """The share of authors, (author, fandom) cells, pairs or documents that validation gets."""


class Data(Section):
    train: Name
    """The labelled training data."""
    validation: Name | None = None
    """Labelled data to choose the best checkpoint and report on. Without it, `train` is split."""
    test: Name | None = None
    """Labelled data that only the finished model scores, to report on. It decides nothing."""
    texts: Name | None = None
    """A table of `id` and `text`, for pairs that are given as `id1` and `id2`."""
    encoding: Annotated[str, AfterValidator(known_encoding)] = "utf-8"
    """The encoding of text files."""
    columns: dict[str, str] = {}
    """Your column for each of raypan's, such as `data.columns.text1=essay`."""
    pairs: Count | None = None
    """How many pairs to draw from a table of texts and authors. By default, four for each text."""
    split: Split = Split()

    def check(self) -> None:
        """Every input exists."""
        for where in filter(None, (self.train, self.validation, self.test, self.texts)):
            Uri.of(where).existing()


class Train(Section):
    workers: Count | None = None
    """By default one for each GPU, or one on CPU."""
    threads: Count | None = None
    """For each worker on CPU. By default the workers share all the cores."""
    zero_stage: int = Field(2, ge=0, le=3)
    """DeepSpeed's ZeRO stage."""
    max_steps: Count | None = None
    """Optimiser steps, and the length of the schedule. When set, `epochs` is not used."""
    epochs: Count = 1
    """Passes over the training data."""
    batch_size: Count = 16
    """Examples in one optimiser step, over all workers."""
    micro_batch_size: Count | None = None
    """The most examples in one forward pass of one worker. Gradients accumulate over the rest."""
    learning_rate: float = Field(5e-5, gt=0)
    """AdamW's peak rate. It falls linearly to zero."""
    warmup: float = Field(0.0, ge=0, le=1)
    """The share of the steps over which the rate rises from zero."""
    weight_decay: float = Field(0.0, ge=0)
    """For weight matrices; biases and norms have none."""
    clip: float = Field(1.0, ge=0)
    """The largest gradient norm. 0 switches clipping off."""
    class_weights: bool = False
    """Weigh each class inversely to its share of the training labels."""
    device: Device = "auto"
    """`auto` uses the cluster's GPUs if it has any."""
    precision: Precision = "auto"
    """`auto` is bf16 on GPUs and fp32 on CPUs. Weights and optimiser state stay in fp32."""
    fast: bool = True
    """Use raypan's fast encoders. With `false`, transformers' own code runs."""
    compile: Compile = "auto"
    """`auto` compiles the fast encoders on a GPU, where the run is long enough to repay it."""
    validate_every: Count | None = None
    """Steps between validations, each with a checkpoint. By default, one epoch."""
    checkpoint_every: Count | None = None
    """Steps between the checkpoints that come between validations. By default, ten minutes."""
    keep_checkpoints: Count = 2
    """How many of the newest checkpoints stay."""
    retries: int = Field(3, ge=0)
    """How often to start the workers again after failures with no new checkpoint between them."""
    log_every: Count = 10
    """Steps between points of the loss, rate and throughput curves."""
    wait_seconds: float = Field(0, ge=0)
    """How long to wait for an autoscaler to add the nodes that the cluster lacks. After a node
    is lost, the job waits this long for another, and then goes on with the workers that fit."""


class Collapse(Section):
    action: Literal["warn", "stop", "restart"] = "warn"
    """What to do on finding a collapse. A non-finite run always stops, or restarts."""
    check_every: Count | None = None
    """Steps between checks. By default a twentieth of the run, from 25 to 200."""
    patience: Count = 3
    """How many checks in a row after the warm-up must show one answer."""
    restarts: Count = 2
    """The most restarts."""
    rate_factor: Share = 0.3
    """What each restart multiplies the learning rate by."""


class Calibrate(Section):
    enabled: bool = False
    """Fit the probabilities, and the non-answer band or the threshold, on held-out data."""
    band: bool = True
    """Verification: leave doubtful pairs unanswered, where that raises PAN's overall score."""
    holdout: Share | None = None
    """The share of the training data to hold out for it. By default it uses the validation data."""


class Tracking(Section):
    uri: Name | None = None
    """By default `MLFLOW_TRACKING_URI`, or else `mlflow.db` in the current folder."""
    experiment: Name = "raypan"
    """The MLflow experiment."""
    name: Annotated[str, Field(pattern=r"^[^/:@]+$")] | None = None
    """The registered model's name. By default TASK-MODEL, such as `style-change-nli`."""
    alias: Annotated[str, Field(pattern=r"^[\w-]+$", max_length=255)] | None = "candidate"
    """The alias that the new version takes."""
    alias_if_collapsed: bool = False
    """Give the alias to a collapsed or non-finite run too."""


class Settings(Section):
    task: str
    """`verification` or `style-change`."""
    model: SerializeAsAny[ModelSettings]
    data: Data
    output: Name | None = None
    """The folder for the model, metrics and checkpoints. By default one under `runs/`."""
    overwrite: bool = False
    """Start afresh, and replace what another run left in `output`."""
    seed: int = Field(0, ge=0)
    """Decides the split, the first weights, the batches, the windows and dropout."""
    train: Train = Train()
    collapse: Collapse = Collapse()
    calibration: Calibrate = Calibrate()
    tracking: Tracking = Tracking()

    @property
    def registered_name(self) -> str:
        return self.tracking.name or f"{self.task}-{self.model.name}"
