"""Which files of a training job's output folder raypan can show that it wrote."""

from raypan.core.predictor import CARD, MANIFEST
from raypan.corpus.own_files import is_page
from raypan.storage.output_folder import Checksums, Layout, matching, present
from raypan.storage.uri import Uri

MODEL, METRICS, SETTINGS, SPLIT = "model", "metrics.json", "settings.json", "split.json"
PAGES = tuple(f"pages/{name}" for name in (CARD, "validation.html", "test.html", "example.html"))
_JOURNAL, _MANIFEST = "_written.json", f"{MODEL}/{MANIFEST}"


def _replaceable(folder: Uri) -> Checksums:
    model, ours = (folder / _MANIFEST).json_object(), {}
    if {"format", "raypan", "task", "files"} <= model.keys() and isinstance(model["files"], dict):
        listed = {f"{MODEL}/{name}": each for name, each in model["files"].items()}
        ours = present(folder, [_MANIFEST]) | matching(folder, listed)
    if isinstance((folder / _JOURNAL).json_object().get("checksums"), dict):
        return ours
    return ours | present(folder, _by_content(folder, _MANIFEST in ours))


def _by_content(folder: Uri, has_model: bool) -> set[str]:
    """Recognise the files of an output of the first release, which kept no journal."""
    metrics, found = (folder / METRICS).json_object(), set()
    if {"task", "run", "settings", "data", "status", "store"} <= metrics.keys():
        found.add(METRICS)
    if {"seed", "method", "fraction", "validation"} <= (folder / SPLIT).json_object().keys():
        found.add(SPLIT)
        settings = (folder / SETTINGS).json_object()
        if {"task", "model", "data", "train", "tracking", "overwrite"} <= settings.keys():
            found.add(SETTINGS)
    card, copy = f"{MODEL}/{CARD}", f"pages/{CARD}"
    cards = present(folder, [card, copy])
    if has_model and cards.get(copy, cards.get(card)) == cards.get(card):
        found |= {card, copy}  # A user may have added to one of the two.
    elif METRICS in found and copy in metrics.get("pages", ()):
        found.add(copy)
    return found | {name for name in PAGES if is_page(folder / name)}


LAYOUT = Layout(_JOURNAL, records=[METRICS, _MANIFEST], replaceable=_replaceable)
