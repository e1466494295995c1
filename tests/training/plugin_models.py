"""Models that do what a plug-in might."""

import logging
import os
import signal
import time
from pathlib import Path

import numpy as np

from raypan.tasks.verification.models.charcnn import CharCnn
from raypan.utils.errors import UserError

log = logging.getLogger("raypan.plugins")


class Talkative(CharCnn):
    """It warns in each kind of process, and gives its examples an array of changing shape."""

    def epoch_samples(self, corpus, rng):
        log.warning("in drawing")
        return super().epoch_samples(corpus, rng)

    def example(self, record, rng):
        log.warning("in tokenising")
        extra = rng.random(rng.integers(1, 4, size=2)).astype(np.float16)
        return {**super().example(record, rng), "extra": extra}

    def loss(self, outputs, batch, gather):
        from torch.distributed import get_rank

        log.warning(f"on rank {get_rank()}")
        return super().loss(outputs, batch, gather) * (1 + batch["extra"].mean())


class Mortal(CharCnn):
    """A process of its job gets SIGKILL, as the files in the folder that `fate` names say."""

    losses = 0

    def example(self, record, rng):
        if self._is_told("kill every loader"):
            os.kill(os.getpid(), signal.SIGKILL)
        return super().example(record, rng)

    def loss(self, outputs, batch, gather):
        from torch.distributed import get_rank

        self.losses += 1
        if order := self._is_told(f"kill rank {get_rank()} in step {self.losses}"):
            order.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        if self._is_told("dawdle"):
            time.sleep(1)
        return super().loss(outputs, batch, gather)

    def _is_told(self, what):
        order = Path(self.files["fate"].decode(), what)
        return order if order.exists() else None


class Fussy(CharCnn):
    def example(self, record, rng):
        raise UserError("model.filters: too few for this text")
