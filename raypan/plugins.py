"""A model in another package imports all that it needs from here. See docs/plugins.md."""

from importlib import import_module

_HOMES = {
    "config.settings": "ModelSettings",
    "core.classical": "ClassicalModel FitContext",
    "core.model": "WEIGHTS Embedder Feature Files Model Runtime as_json",
    "core.scores": "NO_ANSWER logit sigmoid",
    "corpus.corpus": "Corpus",
    "corpus.records": "Record",
    "nn.batching": "Batch Example",
    "nn.encoders.backbone": "AnyBackboneSettings BackboneSettings Encoder mean_state",
    "nn.layers": "Head",
    "nn.model": "NeuralModel",
    "nn.transformer": "TransformerModel",
    "tasks.style_change.boundaries": "adjacent as_pairs",
    "tasks.style_change.truncation": "Truncation truncate",
    "utils.errors": "UserError",
}
__all__ = [name for names in _HOMES.values() for name in names.split()]


def __getattr__(name: str) -> object:
    """Load a name on first use, so that a classical model does not wait for torch."""
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"raypan.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
