"""Registering a model that no training job has registered. Doing it twice makes one version."""

import logging
import re
from typing import Any

from raypan.core.predictor import CARD, Predictor
from raypan.tracking import location, registry
from raypan.tracking.loader import load_model
from raypan.tracking.registry import Alias
from raypan.tracking.run import Run
from raypan.utils.errors import UserError

log = logging.getLogger(__name__)


def register_model(
    model: str,
    name: str,
    alias: str | None,
    tracking_uri: str | None,
    experiment: str,
    trust_remote_code: bool = False,
) -> dict[str, Any]:
    """Make a model a version of `name`, and return the names that it then has.

    Without an `alias` it becomes the candidate, unless its training failed.
    """
    if not re.fullmatch(r"[^/:@]+", name) or not name.strip():
        raise UserError(f"--name {name!r}: a registered model needs a name with no /, : or @")
    uri, wanted = location.resolve(tracking_uri), "candidate" if alias is None else alias
    location.check_registrable(uri, name, wanted)
    pointer = Alias(uri, name, wanted) if wanted else None
    predictor, exact = load_model(model, tracking_uri, trust_remote_code)
    about = predictor.metadata
    if about.status != "ok" and alias is None:
        log.warning(f"its training ended as {about.status}, so it gets no alias unless --alias")
        pointer = None
    with Run.start(uri, experiment, f"register {name}", "register") as run:
        run.params({"model": exact, "name": name})
        run.tags({"status": about.status} | ({"trained_in": about.run} if about.run else {}))
        if number := registry.version_of(uri, name, predictor):
            log.info(f"Version {number} is this model already")
            run.uses(predictor)
        else:
            run.text(f"pages/{CARD}", predictor.card())
            number = registry.add_version(run, predictor, name, about.status, _measures(predictor))
        if pointer:
            pointer.give(pointer.holder(), number, run.id)
    version = f"models:/{name}/{number}"
    return {"model": exact, "run": run.id, "version": version, "alias": pointer and str(pointer)}


def _measures(predictor: Predictor) -> dict[str, float]:
    """Return the figures that its folder records, but none from before a recalibration."""
    sets, found = predictor.metadata.sets, dict[str, float]()
    for name in ["recalibration"] if "recalibration" in sets else sets:
        if report := sets[name].report:
            beside = {key: report[key] for key in ("ece", "cllr") if key in report}
            found |= {f"{name}/{key}": each for key, each in (report["measures"] | beside).items()}
    return found
