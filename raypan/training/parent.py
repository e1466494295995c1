"""The trained model that `train.init_from` names, and the first weights that it gives a run."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from raypan.config import recipes
from raypan.config.settings import Settings, Split
from raypan.core import catalog
from raypan.core.model import WEIGHTS, Model
from raypan.core.predictor import Predictor, UntrustedCode
from raypan.corpus.corpus import Corpus
from raypan.nn import tensor_files
from raypan.nn.model import NeuralModel
from raypan.nn.tensor_files import TensorFile
from raypan.storage.uri import Uri
from raypan.tracking.loader import load_model
from raypan.training.datasets import SeenRecords
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from raypan.utils.redaction import cleaned

log = logging.getLogger(__name__)

_SAMPLED_TEXTS = 200
_MOVABLE = "models:/", "hf://"  # An alias or a branch may name another model tomorrow.


@dataclass(frozen=True)
class Parent:
    """A model that fits a run. It passes on only its settings, split, files and weights."""

    predictor: Predictor
    model: Model  # The predictor's, as one of the recipe's kind.
    settings: Settings  # The run's, with all of the model's keys and the parent's exact name.

    @classmethod
    def load(
        cls, settings: Settings, pinned: str | None = None, keep_in: Path | None = None
    ) -> Self:
        """Load the parent, or the exact version that an unfinished run began on, and check it.

        With `keep_in`, a folder for downloads, its weights are not read into memory.
        """
        given, name = str(settings.train.init_from), settings.model.name
        subject = f"train.init_from={cleaned(given)}"
        if not issubclass(catalog.model(settings.task, name).trainable(), NeuralModel):
            raise UserError(
                f"{subject}: {name} has no network, so it is always fitted from nothing"
            )
        try:
            wanted = pinned if pinned and given.startswith(_MOVABLE) else given
            predictor, exact = load_model(wanted, settings.tracking.uri, keep_in=keep_in)
        except UntrustedCode:
            raise UserError(f"{subject}: it has its own code, which training never runs") from None
        except UserError as error:
            raise UserError(f"train.init_from: {error.args[0]}", *error.args[1:]) from None
        catalog.check_task(predictor.task.name, settings.task, subject)
        if not (model := predictor.model.as_parent_of(name)):
            raise UserError(
                f"{subject}: its model is {predictor.model.settings.name}, and the recipe's is"
                f" {name}. Name a recipe and a parent of one kind"
            )
        own = settings.model.model_dump(exclude_unset=True)
        for key in sorted(own.keys() & set(settings.model.fixed_by_parent)):
            if cleaned(own[key]) != (theirs := getattr(model.settings, key)):
                raise UserError(
                    f"{subject}: it has model.{key}={theirs}, which cannot become"
                    f" {cleaned(own[key])}. Leave that key out"
                )
        merged = model.settings.model_dump() | own
        # A place keeps the spelling that it was given in, which may hold a store's options.
        exact = exact if given.startswith(_MOVABLE) else given
        train = settings.train.model_copy(update={"init_from": exact})
        whole = {"model": recipes.checked(model.Settings, merged, set(), "model."), "train": train}
        if (split := predictor.metadata.split) and not settings.data.validation:
            split = split | settings.data.split.model_dump(exclude_unset=True)
            whole["data"] = settings.data.model_copy(update={"split": Split.model_validate(split)})
        return cls(predictor, model, settings.model_copy(update=whole))

    @property
    def name(self) -> str:
        """Return a name that a moved alias does not change, without any secret."""
        return str(cleaned(self.settings.train.init_from))

    def facts(self) -> dict[str, Any]:
        """Return what the child's folder records of it."""
        fingerprint, run = self.predictor.fingerprint(), self.predictor.metadata.run
        return {"name": self.name, "fingerprint": fingerprint, "run": run}

    def child(self, corpus: Corpus, file: Uri) -> NeuralModel:
        """Return the model to train on `corpus`. Its weights are copied to `file` one at a time."""
        settings = self.settings.model
        kind: Any = catalog.model(self.settings.task, settings.name).trainable()
        files = self.model.inherited_files(settings, corpus)
        child: NeuralModel = kind(settings, files)
        self._check_texts(child, corpus)
        layout, source = child.build().state_dict(), TensorFile(self.model.files[WEIGHTS])
        self._check_shapes(layout, source.layout())

        def copied(name: str) -> Tensor:
            size = layout[name].numel()
            return source.read(name, 0, size) if size else torch.empty(0)

        weights: Any = tensor_files.write(file, layout, copied)
        return type(child)(settings, {**files, WEIGHTS: weights})

    def seen_records(self) -> SeenRecords | None:
        """Return the records that it trained on, if it lists them."""
        about = self.predictor.metadata
        is_listed = bool(about.trained_on)
        return SeenRecords("train.init_from", [about], trains_on_new=True) if is_listed else None

    def warn(self, data: Mapping[str, str]) -> None:
        """Warn if its training failed, or if it has seen what the run takes for held out."""
        about = self.predictor.metadata
        if about.status != "ok":
            log.warning(f"the training of {self.name} failed: its status is {about.status}")
        if about.trained_on:
            return  # Those that are held out have been counted.
        seen = [name for name in data if data[name] == about.data.get("train")]
        for name in (name for name in seen if name != "train"):
            log.warning(f"{self.name} was trained on data.{name}, so results on it are too good")
        is_split_alike = about.split == self.settings.split.model_dump()
        if "train" in seen and "validation" not in data and not is_split_alike:
            log.warning(
                f"{self.name} was trained on data.train too, perhaps with another data.split. If"
                " so, it has seen the validation data, and the results are too good"
            )

    def _check_texts(self, child: NeuralModel, corpus: Corpus) -> None:
        texts = corpus.sample_texts(_SAMPLED_TEXTS, seeded_rng("parent"))
        refusals = list(filter(None, (child.screen(child.repair(text)) for text in texts)))
        if 2 * len(refusals) > len(texts):
            raise UserError(
                f"train.init_from={self.name}: it cannot read most of data.train, where a text"
                f" {refusals[0]}. Name another parent, or train without one"
            )

    def _check_shapes(self, wanted: Mapping[str, Tensor], found: Mapping[str, Tensor]) -> None:
        shapes = [{name: list(each[name].shape) for name in each} for each in (found, wanted)]
        for name in sorted({*wanted, *found}):
            old, new = (each.get(name, "absent") for each in shapes)
            if old != new:
                changes = [
                    f"model.{key}={value}"
                    for key, value in self.model.settings
                    if value != getattr(self.settings.model, key)
                ]
                raise UserError(
                    f"train.init_from={self.name}: its weights do not fit: {name} is {old} there"
                    f" and {new} here.",
                    f"It has {', '.join(changes)}. A key that is left out is the parent's"
                    if changes
                    else "Its network is of another release",
                )
