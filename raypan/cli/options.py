"""The objects that several commands build from their shared flags."""

from argparse import Namespace
from typing import TYPE_CHECKING

from raypan.config.recipes import parse_overrides
from raypan.config.settings import known_encoding
from raypan.core.model import ON_GPU, Runtime
from raypan.corpus import kept
from raypan.corpus.records import Source
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError

if TYPE_CHECKING:
    from raypan.scoring.session import JobOptions


def job(arguments: Namespace, form: str) -> "JobOptions":
    from raypan.scoring.session import JobOptions

    return JobOptions(
        arguments.model,
        source(arguments),
        Uri.of(arguments.output),
        form,
        arguments.local,
        runtime(arguments),
        arguments.actors,
        arguments.tracking_uri,
        arguments.experiment,
        arguments.max_rejects,
        reference(arguments),
        arguments.wait_seconds,
        arguments.trust_remote_code,
    )


def reference(arguments: Namespace) -> Source | None:
    if (name := vars(arguments).get("reference")) is None:
        return None
    return Source(Uri.of(name).existing(), encoding=encoding(arguments))


def encoding(arguments: Namespace) -> str:
    try:
        return known_encoding(arguments.encoding)
    except ValueError as error:
        raise UserError(f"--encoding: {error}") from None


def source(arguments: Namespace) -> Source:
    texts = Uri.of(arguments.texts).existing() if arguments.texts else None
    reading = encoding(arguments), parse_overrides(arguments.column), arguments.split
    return Source(
        Uri.of(arguments.input).existing(),
        texts,
        *reading,
        pan_year=vars(arguments).get("pan_year"),
        keep=kept.parse(vars(arguments).get("keep", ())),
    )


def runtime(arguments: Namespace) -> Runtime:
    gpu = ON_GPU[arguments.device]
    fast = not arguments.no_fast
    return Runtime(gpu, arguments.precision, arguments.batch_tokens, fast, arguments.compile)
