"""Compiling the parts of a layer: once for all layers and all shapes, and only where it pays."""

import logging
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import torch

from raypan.utils.errors import first_line

log = logging.getLogger(__name__)

_REPAYING_FLOPS = 2e16  # A few minutes of an H100's work.
_VARIANTS = 64  # Of one part, over all the models and modes in a process.


def repays(config: Mapping[str, Any], tokens: float, device: torch.device) -> bool:
    """Return whether compiling saves time. It never does on a CPU, which waits for products."""
    flops_a_token = 24 * config["hidden_size"] ** 2 * config["num_hidden_layers"]
    return device.type == "cuda" and tokens * flops_a_token >= _REPAYING_FLOPS


class Compiler:
    """Runs parts compiled, or as they are if it is off. It turns off if torch cannot compile."""

    def __init__(self, on: bool = False, backend: Any = "inductor") -> None:
        self.on, self._backend = on, backend

    def __call__(self, part: Callable[..., Any], *arguments: Any) -> Any:
        result = self.attempt(part, *arguments)
        return part(*arguments) if result is None else result

    def attempt(self, part: Callable[..., Any], *arguments: Any) -> Any:
        """Return the compiled part's result, or None if it cannot run compiled."""
        if not self.on:
            return None
        from torch._dynamo import config, exc
        from torch.fx.experimental import _config as shapes

        try:
            # Two sizes that are equal by chance must not be compiled as one.
            with config.patch(recompile_limit=_VARIANTS), shapes.patch(use_duck_shape=False):  # type: ignore[attr-defined]
                return _compiled(part, self._backend)(*map(_as_no_view, arguments))
        except (exc.TorchDynamoException, exc.FailOnRecompileLimitHit) as error:
            log.warning("Going on without compiling, which failed: %s", first_line(error))
            self.on = False
            return None


def _as_no_view(value: Any) -> Any:
    """The same memory. For a view, torch would compile anew whenever its base had another form."""
    is_view = isinstance(value, torch.Tensor) and value._base is not None
    return torch.ops.aten._unsafe_view(value, value.shape) if is_view else value


@cache
def _compiled(part: Callable[..., Any], backend: Any) -> Callable[..., Any]:
    return torch.compile(part, backend=backend, dynamic=True, fullgraph=True)
