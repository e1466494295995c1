"""A model as MLflow stores it, so that it also serves where raypan is not installed."""

import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
import pandas as pd
import pyarrow as pa
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema
from mlflow.types.schema import AnyType, Array, DataType, Object, Property

from raypan.core.catalog import DEFAULT_MODEL, ENTRY_POINTS
from raypan.core.predictor import Predictor
from raypan.storage.uri import Uri
from raypan.tracking import raypan_loader
from raypan.tracking.pyfunc import TEXT, VECTOR

# The dependencies that scoring can import. Only a neural model needs the second list.
_NEEDED = (
    "cachetools ftfy jinja2 lxml numba numpy pandas psutil pyarrow pydantic pyyaml regex"
    " safetensors scikit-learn scipy threadpoolctl xxhash"
)
_NEURAL = "peft tokenizers torch transformers"
_PACKAGE = Path(__file__).parents[1]

_FIRST = (
    "The harbour was quiet when we came in, and the boats lay side by side along the wall. We had"
    " meant to stay for one night, but the weather turned, and so we were still there a week later."
)
_SECOND = (
    "Please find the revised schedule attached. I have moved the review to Thursday, since two of"
    " you are away on Monday. Let me know by the end of the day if that causes any difficulty."
)
_THIRD = (
    "My grandmother kept bees for forty years and was never once stung, or so she always told us."
    " When the last hive swarmed she stood in the orchard, watching them go, and said nothing."
)


def save(predictor: Predictor, folder: Path, run_id: str, model_id: str) -> None:
    """Write the model as an MLflow pyfunc, with a signature and a copy of raypan's code."""
    texts = zip(predictor.task.text_columns, [f"{_FIRST}\n{_SECOND}", _THIRD], strict=False)
    example = pd.DataFrame([dict(texts)])
    with TemporaryDirectory(prefix="raypan-") as scratch:
        data, code = Path(scratch, "raypan"), Path(scratch, raypan_loader.ARCHIVE)
        predictor.save(Uri.of(data))
        _write_code(code)
        mlflow.pyfunc.save_model(
            folder,
            loader_module="raypan_loader",
            data_path=data,
            code_paths=[raypan_loader.__file__, str(code)],
            mlflow_model=Model(run_id=run_id, model_id=model_id),
            signature=_signature(predictor),
            input_example=example,
            pip_requirements=sorted(set(_requirements(predictor))),
        )


def _signature(predictor: Predictor) -> ModelSignature:
    """Name every column, or MLflow would drop it. None is required: a pair may be one column."""
    task = predictor.task
    inputs = [ColSpec("string", name, required=False) for name in task.text_columns]
    inputs += [ColSpec(AnyType(), name, required=False) for name in ("id", *task.other_columns)]
    outputs = [
        ColSpec(_type(each.type), each.name, each.name == "id") for each in task.answer_schema
    ]
    if TEXT not in task.text_columns:  # A model without vectors then says so.
        inputs.append(ColSpec("string", TEXT, required=False))
    if predictor.model.embedder():
        outputs.append(ColSpec(Array(DataType.double), VECTOR, required=False))
    return ModelSignature(Schema(inputs), Schema(outputs))


def _type(kind: pa.DataType) -> DataType | Array | Object:
    if pa.types.is_list(kind):
        return Array(_type(kind.value_type))
    if pa.types.is_struct(kind):
        return Object([Property(each.name, _type(each.type)) for each in kind])
    plain = {pa.string(): DataType.string, pa.bool_(): DataType.boolean}
    return DataType.long if pa.types.is_integer(kind) else plain.get(kind, DataType.double)


def _requirements(predictor: Predictor) -> Iterator[str]:
    """Pin what scoring imports, without a build's suffix such as `+cpu`, which PyPI lacks."""
    names = [*_NEEDED.split(), *_plugins(predictor)]
    if predictor.model.wants_gpu:
        names += _NEURAL.split()
    return (f"{name}=={metadata.version(name).partition('+')[0]}" for name in names)


def _plugins(predictor: Predictor) -> Iterator[str]:
    """Yield the other packages that the model or one of its members comes from, or needs."""
    yield from predictor.model.libraries
    name = f"{predictor.task.name}/{predictor.model.settings.name}"
    entries = metadata.entry_points(group=ENTRY_POINTS, name=name)
    yield from (entry.dist.name for entry in entries if entry.dist)
    for member in getattr(predictor.model, "members", ()):
        yield from _plugins(member)


def _write_code(file: Path) -> None:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(_PACKAGE.rglob("*")):
            if "__pycache__" not in path.parts and not path.is_relative_to(DEFAULT_MODEL):
                archive.write(path, path.relative_to(_PACKAGE.parent))
