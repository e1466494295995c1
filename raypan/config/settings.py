"""The tree of a training run's settings. A model's own settings are beside the model."""

import codecs
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializeAsAny,
    model_validator,
)

from raypan.storage.uri import Uri
from raypan.utils.redaction import remember


def known_encoding(name: str) -> str:
    try:
        "text".encode(name)  # Refuses codecs, such as base64, that are not for text.
        return codecs.lookup(name).name.removesuffix("-sig")
    except (LookupError, UnicodeError):
        raise ValueError(f"unknown encoding {name!r}") from None


def is_reserved_alias(alias: str | None) -> bool:
    """Return whether MLflow keeps this alias for its own names of versions."""
    return bool(re.fullmatch(r"latest|v\d+", alias or "", re.IGNORECASE))


def _checked_name(name: str) -> str:
    """pydantic's own check of a length refuses a file's name that is not UTF-8."""
    if not name:
        raise ValueError("string should have at least 1 character")
    remember([name])  # It may be a URI with a secret.
    return name


def _checked_tags(given: Any) -> dict[str, str]:
    """A tag's value may be a number, a date or a truth value, and `null` drops the tag."""
    if isinstance(given, str):
        with suppress(yaml.YAMLError):
            given = yaml.load(given, yaml.BaseLoader)
    if not isinstance(given, Mapping | None):
        raise ValueError("give each tag as tracking.tags.NAME=VALUE")
    tags = {key: value for key, value in (given or {}).items() if value is not None}
    for key in tags:
        if key.startswith("raypan.") or not re.fullmatch(
            r"\w[\w.: -]{0,249}", key.replace("/", "")
        ):
            raise ValueError(
                f"{key!r} cannot be a tag. A name has letters, digits, spaces and _-./:, and"
                " those that begin with raypan. are taken"
            )
    return {k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in tags.items()}


Precision = Literal["auto", "fp32", "bf16", "fp16"]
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
    former_defaults: ClassVar[dict[str, Any]] = {}  # Those of earlier releases that have changed.
    # Keys that shape the model's files, so that `train.init_from` cannot change them.
    fixed_by_parent: ClassVar[tuple[str, ...]] = ()

    def as_formerly(self) -> Self:
        """Return the settings that the same recipe gave with those defaults."""
        fields, former = type(self).model_fields, self.former_defaults.items()
        changed = {key: value for key, value in former if getattr(self, key) == fields[key].default}
        return self.model_copy(update=changed)


class Split(Section):
    method: str = "auto"
    """How to split `data.train` when there is no `data.validation`: by `authors`, `paper`,
    `author-fandom` or `pairs` for verification, and by `documents` for style change. For
    verification, `auto` means `authors` if the authors are known, and otherwise `pairs`."""
    fraction: Share = 0.2
    """The share of the authors, (author, fandom) combinations, pairs or documents to hold out for
    validation. The `paper` split has fixed shares, and ignores it."""
    seed: int | None = Field(None, ge=0, exclude_if=lambda value: value is None)
    """The random seed for the split, so that runs with different values of `seed` can hold out the
    same data. The default is `seed`, or the one that split the data of `train.init_from`."""


class Data(Section):
    train: Name
    """The labelled training data."""
    validation: Name | None = None
    """Labelled data on which to choose the best checkpoint and report results. Without it, raypan
    holds out part of `data.train`."""
    test: Name | None = None
    """Labelled data on which to report the finished model's results. It has no effect on
    training."""
    texts: Name | None = None
    """A table with the columns `id` and `text`, for pairs that are given as `id1` and `id2`."""
    encoding: Annotated[str, AfterValidator(known_encoding)] = "utf-8"
    """The character encoding of the input's text files."""
    columns: dict[str, str] = {}
    """Your names for the columns that raypan expects, as in `data.columns.text1=essay`."""
    pairs: Count | None = None
    """How many training pairs to draw when the data is single texts with their authors. The default
    is four times the number of texts."""
    split: Split = Split()

    def check(self) -> None:
        """Raise unless every input exists."""
        for where in filter(None, (self.train, self.validation, self.test, self.texts)):
            Uri.of(where).existing()


class Train(Section):
    init_from: Name | None = Field(None, exclude_if=lambda value: value is None)
    """A trained model of the recipe's kind to start from: a folder, a URI or `models:/…`. The run
    takes its weights, its tokenizer or vocabulary, and each `model` key that you do not set. The
    optimizer and the calibration are new."""
    workers: Count | None = None
    """The number of training workers. The default is one for each GPU, or one on CPUs. An ensemble
    scores its neural members with this many actors."""
    threads: Count | None = None
    """The number of threads of each worker. By default CPU workers share all the cores. A GPU
    worker gets one, or with `train.offload` most of the cores that its node has for each GPU."""
    zero_stage: int = Field(2, ge=0, le=3)
    """DeepSpeed's ZeRO stage, from 0 to 3."""
    offload: Literal["none", "optimizer", "all"] = "none"
    """What to keep in the host's memory instead of the GPU's: the optimizer state, which needs
    ZeRO stage 1 or more, or the weights too, which needs stage 3."""
    gradient_checkpointing: bool = False
    """Whether to compute each backbone layer again in the backward pass, instead of keeping its
    activations. It saves memory and costs time."""
    max_steps: Count | None = None
    """The number of optimizer steps to train for. If it is set, `train.epochs` is ignored."""
    epochs: Count = 1
    """The number of passes over the training data."""
    batch_size: Count = 16
    """The number of examples in one optimizer step, over all workers together."""
    micro_batch_size: Count | None = None
    """The most examples that one worker takes in one forward pass. It accumulates gradients over as
    many passes as the batch needs, so the loss stays the same."""
    learning_rate: float = Field(5e-5, gt=0)
    """AdamW's peak learning rate. After the warm-up, the rate falls linearly to zero."""
    warmup: float = Field(0.0, ge=0, le=1)
    """The share of the steps during which the learning rate rises from zero to its peak."""
    weight_decay: float = Field(0.0, ge=0)
    """AdamW's weight decay. It applies to weight matrices, and not to biases or norms."""
    clip: float = Field(1.0, ge=0)
    """The norm at which gradients are clipped. 0 turns clipping off."""
    class_weights: bool = False
    """Whether to weight each class in the loss inversely to its share of the labels."""
    device: Device = "auto"
    """Where to train. `auto` uses the cluster's GPUs if it has any."""
    precision: Precision = "auto"
    """The precision of the computation. `auto` is bf16 on GPUs, or fp16 on those without bf16. On
    CPUs it is fp32, or bf16 for a backbone of base size or more if every worker's CPU has
    instructions for it. The weights and the optimizer state always stay in fp32."""
    fast: bool = True
    """Whether to use raypan's fast encoders. With `false`, transformers' own code runs."""
    compile: Compile = "auto"
    """Whether to run the fast encoders through `torch.compile`. `auto` does so on a GPU, if the run
    is long enough to repay the time that compiling takes."""
    validate_every: Count | None = None
    """The number of steps between validations. The default is one epoch. A checkpoint is saved
    before each validation."""
    checkpoint_every: Count | None = None
    """The number of steps between additional checkpoints. The default is every ten minutes."""
    keep_checkpoints: Count = 2
    """How many of the newest checkpoints to keep."""
    retries: int = Field(3, ge=0)
    """How many times to restart failed workers. The count starts again after each new
    checkpoint."""
    log_every: Count = 10
    """The number of steps between logged values of the loss, learning rate and throughput."""
    wait_seconds: float | None = Field(None, ge=0)
    """How long to wait for an autoscaler to add the nodes that the job needs. The default is 600 on
    a cluster that seems to have one. If it is set, a job that loses a node also waits this long for
    another, and then continues with the workers that fit."""

    @model_validator(mode="after")
    def _check_offload(self) -> Self:
        if self.zero_stage < (least := {"none": 0, "optimizer": 1, "all": 3}[self.offload]):
            raise ValueError(f"offload={self.offload} needs a zero_stage of at least {least}")
        return self


class Collapse(Section):
    action: Literal["warn", "stop", "restart"] = "warn"
    """What to do when the model collapses, that is, gives one answer to every input. After a NaN or
    infinite loss, training stops unless this is `restart`."""
    check_every: Count | None = None
    """The number of steps between checks for a collapse. The default is a twentieth of the run, but
    at least 25 and at most 200."""
    patience: Count = 3
    """How many checks in a row, after the warm-up, must fail to count as a collapse."""
    restarts: Count = 2
    """The most times that `collapse.action=restart` starts training again."""
    rate_factor: Share = 0.3
    """The factor by which each restart multiplies the learning rate."""


class Calibrate(Section):
    enabled: bool = False
    """Whether to calibrate the model on held-out data after training. This fits its probabilities,
    and its non-answer band (verification) or decision threshold (style change)."""
    band: bool = True
    """Whether a verification model leaves pairs with a probability near 0.5 unanswered, where that
    raises PAN's overall score."""
    holdout: Share | None = None
    """The share of the training data to hold out for calibration. Without it, calibration uses the
    validation data."""


class Tracking(Section):
    uri: Name | None = None
    """The MLflow store. The default is `MLFLOW_TRACKING_URI`, or else `mlflow.db` in the current
    folder."""
    experiment: Name = "raypan"
    """The MLflow experiment that the run belongs to."""
    run_name: Name | None = None
    """The run's name in MLflow. The default is TASK/MODEL. In a sweep, each cell's own name follows
    it."""
    tags: Annotated[dict[str, str], BeforeValidator(_checked_tags)] = {}
    """Your own tags for the MLflow run, as in `tracking.tags.team=forensics`."""
    name: Annotated[str, Field(pattern=r"^[^/:@]+$")] | None = None
    """The name under which to register the model. The default is TASK-MODEL, such as
    `style-change-nli`."""
    alias: Annotated[str, Field(pattern=r"^[\w-]+$", max_length=255)] | None = "candidate"
    """The alias to point at the newly registered version. With `null`, no alias is set."""
    alias_if_collapsed: bool = False
    """Whether to set the alias even if the model collapsed or its loss was not finite."""


class Settings(Section):
    task: str
    """The task, which is `verification` or `style-change`."""
    model: SerializeAsAny[ModelSettings]
    data: Data
    output: Name | None = None
    """The folder for the model, metrics and checkpoints. The default is a folder under `runs/`."""
    overwrite: bool = False
    """Whether to train from the beginning and replace an earlier run's results in `output`."""
    seed: int = Field(0, ge=0)
    """The random seed for the split, the initial weights, the batches, the windows and dropout."""
    train: Train = Train()
    collapse: Collapse = Collapse()
    calibration: Calibrate = Calibrate()
    tracking: Tracking = Tracking()

    @property
    def split(self) -> Split:
        """Return `data.split`, with the seed that it is made with."""
        own = self.data.split
        return own.model_copy(update={"seed": self.seed}) if own.seed is None else own

    @property
    def registered_name(self) -> str:
        return self.tracking.name or f"{self.task}-{self.model.name}"
