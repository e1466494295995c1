"""Small trained models of both tasks, each fitted once for all the tests that ask."""

import atexit
import shutil
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from raypan.core import data_profile
from raypan.core.calibration import Calibration
from raypan.core.metadata import ModelMetadata
from raypan.storage.uri import Uri
from tests import corpora, fitting


def noted(predictor, **about):
    """With these keys of its manifest's `about` set."""
    metadata = ModelMetadata.model_validate(predictor.metadata.stored() | about)
    return replace(predictor, metadata=metadata)


@cache
def _root():
    folder = tempfile.mkdtemp(prefix="raypan-tests-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@cache
def corpus(task):
    if task == "verification":
        data = corpora.write_pairs(_root() / task, 80, range(12), pieces=3, words=500)
    else:
        data = corpora.write_documents(_root() / task, 40)
    return corpora.load(task, data, _root() / f"staged-{task}")


@cache
def folder(recipe):
    """Its data is the folder beside it that has the task's name."""
    data = corpus(recipe.partition("/")[0])
    fitted = fitting.fit(recipe, data)
    profile = data_profile.describe(data, fitting.values(fitted, data.read()))
    band = (0.3, 0.7) if fitted.task.name == "verification" else None
    where = _root() / recipe.rpartition("/")[2]
    fitted = replace(fitted, calibration=Calibration(slope=1.1, band=band))
    noted(fitted, reference=profile).save(Uri.of(where))
    return where


def verifier():
    return folder("verification/stylometric")


def segmenter():
    return folder("style-change/tfidf-svc")
