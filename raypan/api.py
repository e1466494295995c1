"""The Python API. Import its names from the top of the package: `raypan.load`, and so on."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Literal, get_args, overload

from raypan.analysis import comparison, grouping, segmentation
from raypan.analysis.grouping import MOST_TEXTS, Grouping
from raypan.analysis.inputs import QUESTIONED, Inputs
from raypan.analysis.questions import LoadedModel, Question, asking, logged_warnings
from raypan.analysis.segmentation import Segmentation
from raypan.analysis.verdicts import Comparison
from raypan.config import recipes
from raypan.config.settings import Device, known_encoding
from raypan.core import catalog, dataframes
from raypan.core.adaptation import Reference
from raypan.core.predictor import Predictor
from raypan.corpus import kept
from raypan.corpus import texts as text_reader
from raypan.corpus.reading.fields import as_text
from raypan.corpus.reading.objects import as_list, is_frame
from raypan.corpus.records import Record, Source
from raypan.lifecycle import adaptation
from raypan.scoring.formats import Format
from raypan.scoring.map_batches import BatchEmbedder as BatchEmbedder
from raypan.scoring.map_batches import BatchScorer as BatchScorer
from raypan.scoring.map_batches import runtime_of
from raypan.search import in_memory
from raypan.search.in_memory import Keep
from raypan.search.index import Index, is_stored
from raypan.storage.uri import Uri
from raypan.text import prose
from raypan.tracking.loader import load_model
from raypan.utils.environment import library_defaults
from raypan.utils.errors import UserError, suggestion

if TYPE_CHECKING:
    import pandas as pd

Path = str | os.PathLike[str]
Precision = Literal["auto", "fp32", "bf16", "fp16", "int8"]
Texts = Path | Iterable[Any]


class TrainedModel:
    """A model that runs in this process, without Ray. `raypan.load` returns one."""

    def __init__(self, predictor: Predictor, source: str = "in memory") -> None:
        self._predictor, self._model = predictor, LoadedModel(predictor, source)
        self._warnings: Sequence[str] = ()  # From adapting it. Every answer repeats them.

    def __repr__(self) -> str:
        return f"<raypan model {self.task}/{self._predictor.model.settings.name}>"

    @property
    def task(self) -> str:
        """Return `verification` or `style-change`."""
        return self._predictor.task.name

    @property
    def predictor(self) -> Predictor:
        """Return the model with its task and calibration."""
        return self._predictor

    @overload
    def score(self, texts: str, others: str) -> float: ...
    @overload
    def score(self, texts: str | Iterable[str], others: str | Iterable[str]) -> Any: ...
    @overload
    def score(self, texts: str) -> list[float]: ...
    @overload
    def score(self, texts: Sequence[str | Sequence[str]]) -> list[Any]: ...
    @overload
    def score(self, texts: "pd.DataFrame") -> "pd.DataFrame": ...
    def score(self, texts: Any, others: Any = None) -> Any:
        """Return probabilities, as `raypan score` gives them.

        Verification: two strings give one probability. A list of pairs, two lists, or a string
        and a list give a list. Exactly 0.5 is no answer.

        Style change: a document gives a probability for each boundary, and a list of documents a
        list of those. A document is a list of paragraphs, or a string. In a string, blank lines
        separate the paragraphs; without any, each line is one.

        A data frame of `text1` and `text2`, or of `text`, gives a frame with the same index.
        """
        if is_frame(texts) and others is None:
            return dataframes.score_frame(self._predictor, texts)
        is_one = isinstance(texts, str) and isinstance(others, str | None)
        if self.task == "verification":
            records, column = _pairs(texts, others), "value"
        elif others is None:
            records, column = list(map(self._document, as_list(texts))), "values"
        else:
            raise UserError("this model finds style changes: give it a document, not two texts")
        values = [row[column] for row in dataframes.answers(self._predictor, records)]
        return values[0] if is_one else values

    def compare(
        self,
        text: str,
        known: str | Iterable[str] | Mapping[str, str | Iterable[str]],
        reference: Texts | None = None,
        closed: bool = False,
    ) -> Comparison:
        """Say who wrote a text, as `raypan compare` does.

        `known` is one author's text or texts, or texts by author.
        """
        if reference is not None:
            return self.adapt(reference).compare(text, known, closed=closed)
        with self._asking(f"compare(closed={closed})") as question:
            questioned = {QUESTIONED: question.inputs.string(text)}
            named = question.inputs.candidates_in_memory(known)
            return comparison.ask(question, self._model, questioned, named, closed).only()

    def group(self, texts: Texts, reference: Texts | None = None) -> Grouping:
        """Sort texts by author, as `raypan group` does: a path, a list, texts by id or a frame."""
        if reference is not None:
            return self.adapt(reference).group(texts)
        with self._asking("group()") as question:
            return grouping.ask(question, self._model, question.inputs.to_group(texts, MOST_TEXTS))

    def embed(self, texts: Any, *, keep: Keep = ()) -> Any:
        """Return vectors, as `raypan embed` does: one for a text, and a matrix for a list.

        Texts by account, a data frame or a `pathlib.Path` give a frame of `id` and `vector`, with
        the columns that `keep` names.
        """
        return in_memory.embed(self._predictor, texts, keep)

    def search(
        self,
        new: Any,
        known: Any = None,
        top: int = 10,
        false_alarms: float = 0.05,
        *,
        keep: Keep = (),
    ) -> "pd.DataFrame":
        """Match new accounts to known ones, as `raypan search` does.

        Both are what `embed` takes. Without `known`, it looks for duplicates. To search the same
        known accounts more than once, make an `index` of them.
        """
        if isinstance(known, os.PathLike) and is_stored(Uri.of(known)):
            known = self.index(known)
        if isinstance(known, Index):
            known.check_model(self._predictor)
            return known.search(new, top, false_alarms, keep=keep)
        return in_memory.search(self._predictor, new, known, top, false_alarms, keep)

    def index(self, known: Any = None, *, keep: Keep = ()) -> Index:
        """Embed known accounts once, for an index to `search`, `add` to, `remove` from and `save`.

        `known` is what `embed` takes, or the path of a saved index or of a nightly search's output.
        """
        return Index.of(self._predictor, known, keep)

    def adapt(self, texts: Texts) -> "TrainedModel":
        """Return a model adapted to these texts: a path, a list, texts by author, or a frame."""
        with logged_warnings() as logged:
            adapted = self._model.adapted(texts, Inputs())
        model = TrainedModel(adapted.predictor)
        model._model, model._warnings = adapted, logged
        return model

    def segment(
        self,
        text: str,
        paragraphs: prose.Reading | None = None,
        reference: Texts | None = None,
        known: Texts | None = None,
    ) -> Segmentation:
        """Find where the author changes, as `raypan segment` does.

        `paragraphs` says what separates them; by default it is guessed. `reference` and `known`
        are each a path, a list of texts, or a frame.
        """
        with self._asking(f"segment(paragraphs={paragraphs!r})") as question:
            text = question.inputs.string(text)
            own = None if known is None else question.inputs.known(known)
            return segmentation.ask(
                question, self._model, QUESTIONED, text, paragraphs, reference, own
            )

    def _asking(self, call: str) -> AbstractContextManager[Question]:
        return asking(f"raypan.TrainedModel.{call}", Inputs(), self._warnings)

    def _document(self, given: Any) -> Record:
        if not isinstance(given, str):
            return Record(None, [as_text(each, "paragraph") for each in as_list(given)] or [""])
        if len(prose.paragraphs(given, "blank-lines")) > 1:
            found = prose.paragraphs(given, prose.reading_of(given))
            return Record(None, [each.text for each in found])
        return self._predictor.task.parse({"text": given.strip("\r\n")})


@library_defaults()
def load(
    model: Path | None = None,
    *,
    device: Device = "auto",
    precision: Precision = "auto",
    tracking_uri: Path | None = None,
    trust_remote_code: bool = False,
) -> TrainedModel:
    """Load a model folder, `runs:/ID/model`, `models:/NAME@ALIAS` or `hf://OWNER/NAME`.

    A folder, which may also be a sentence-transformers one, needs no network. Without a model, it
    is the default verifier, which comes with raypan. `intrinsic` is the style-change model that
    needs no training.
    """
    runtime = runtime_of(device, precision)
    runtime.check_here()
    predictor, source = load_model(_plain(model), _plain(tracking_uri), trust_remote_code)
    return TrainedModel(predictor.on(runtime), source)


@library_defaults()
def train(
    recipe: Path,
    data: Path | None = None,
    output: Path | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Train a model, as `raypan train` does, and return what metrics.json holds.

    `data` and `output` stand for those keys: `data.train` and `output`. `settings` has any others,
    dotted or nested, such as `{"train.max_steps": 100}`. `raypan.load` takes the result's "model".
    """
    named = {key: value for key, value in (("data.train", data), ("output", output)) if value}
    overrides = recipes.flatten(settings or {}) | named
    checked = catalog.load_recipe(
        os.fspath(recipe), {key: _plain(v) for key, v in overrides.items()}
    )
    checked.data.check()
    from raypan.training import job

    return job.train(checked)


@library_defaults()
def adapt(
    model: Path | None = None,
    input: Texts | None = None,
    output: Path | None = None,
    *,
    encoding: str = "utf-8",
    columns: Mapping[str, str] | None = None,
    device: Device = "auto",
    precision: Precision = "auto",
    tracking_uri: Path | None = None,
    experiment: str = "raypan",
    name: str | None = None,
    alias: str | None = "candidate",
    trust_remote_code: bool = False,
) -> dict[str, Any]:
    """Adapt and save a model, as `raypan adapt` does. `raypan.load` takes the result's "model".

    A `model` of None is the default. `input` is a path, a list, texts by author, or a data frame.
    """
    if input is None or output is None:
        raise UserError("adapt needs input and output: raypan.adapt(None, texts, folder)")
    reference: Reference = text_reader.reference(input, columns)
    if isinstance(input, str | os.PathLike):
        reference = Source(Uri.of(input).existing(), None, _encoding(encoding), columns or {})
    runtime = runtime_of(device, precision)
    tracking = _plain(tracking_uri), experiment, name, alias
    given = _plain(model), reference, Uri.of(output), runtime
    job = adaptation.AdaptationJob(*given, *tracking, trust_remote_code=trust_remote_code)
    return adaptation.adapt(job)


@library_defaults()
def score(
    model: Path | None,
    input: Path,
    output: Path,
    *,
    format: Format = "pan",
    local: bool = False,
    max_rejects: int = 0,
    texts: Path | None = None,
    encoding: str = "utf-8",
    columns: Mapping[str, str] | None = None,
    split: str | None = None,
    device: Device = "auto",
    precision: Precision = "auto",
    actors: int | None = None,
    tracking_uri: Path | None = None,
    experiment: str = "raypan",
    reference: Path | None = None,
    wait_seconds: float | None = None,
    pan_year: int | None = None,
    keep: Keep = (),
    trust_remote_code: bool = False,
) -> dict[str, Any]:
    """Score in bulk, as `raypan score` does, on Ray or `local`, and return the job's manifest."""
    from raypan.scoring import job
    from raypan.scoring.session import JobOptions

    _check("format", format, Format)
    if (actors is not None and actors < 1) or max_rejects < 0:
        raise UserError("actors must be at least 1, and max_rejects at least 0")
    if wait_seconds is not None and not wait_seconds >= 0:
        raise UserError("wait_seconds must be at least 0")
    encoding = _encoding(encoding)
    stored = Uri.of(texts).existing() if texts else None
    reading = encoding, columns or {}, split
    scoring = JobOptions(
        model=_plain(model),
        source=Source(
            Uri.of(input).existing(), stored, *reading, pan_year=pan_year, keep=kept.parse(keep)
        ),
        out=Uri.of(output),
        form=format,
        local=local,
        runtime=runtime_of(device, precision),
        actors=actors,
        tracking_uri=_plain(tracking_uri),
        experiment=experiment,
        max_rejects=max_rejects,
        reference=Source(Uri.of(reference).existing(), None, encoding) if reference else None,
        wait_seconds=wait_seconds,
        trust_remote_code=trust_remote_code,
    )
    return job.score(scoring)


def _encoding(name: str) -> str:
    try:
        return known_encoding(name)
    except ValueError as error:
        raise UserError(str(error)) from None


def _pairs(texts: Any, others: Any) -> list[Record]:
    if others is None:
        pairs = list(map(as_list, as_list(texts)))
        if any(len(pair) != 2 for pair in pairs):
            raise UserError("this model compares texts: give it two, or a list of pairs")
    else:
        first, second = as_list(texts), as_list(others)
        first *= len(second) if isinstance(texts, str) else 1
        second *= len(first) if isinstance(others, str) else 1
        if len(first) != len(second):
            raise UserError(f"the lists must be equally long, not {len(first)} and {len(second)}")
        pairs = list(map(list, zip(first, second, strict=True)))
    return [Record(None, [as_text(text, "text") for text in pair]) for pair in pairs]


def _check(name: str, value: str, choices: Any) -> None:
    if value not in get_args(choices):
        raise UserError(f"unknown {name} {value!r}. {suggestion(str(value), get_args(choices))}")


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value
