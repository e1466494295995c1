"""The model card. All that it says comes from the model's manifest."""

from collections.abc import Mapping
from typing import Any

from raypan.corpus.corpus import Corpus
from raypan.corpus.records import flat
from raypan.reports.rendering import CLASSES, render
from raypan.storage import Uri


def facts(corpus: Corpus, source: Uri | None, report: Mapping[str, Any] | None) -> dict[str, Any]:
    """One entry of a model's `about["sets"]`. Without a source, it was split from another."""
    authors = {*flat(corpus.records, "authors"), *flat(corpus.known, "authors")} - {None}
    return {
        "source": source and f"{source.parent.name}/{source.name}",
        "texts": len(corpus.keys()),
        "authors": len(authors),
        "labels": len(corpus.labels),
        "positive": float(corpus.labels.mean()),
        "report": report and {key: report[key] for key in report if key != "slices"},
    }


def card(manifest: Mapping[str, Any]) -> bytes:
    return render("card.md", **manifest, classes=CLASSES[manifest["task"]]).encode()
