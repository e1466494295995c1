"""A model whose weights the training loop learns."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors.torch
import torch
from torch import Tensor, nn

from raypan.core.model import WEIGHTS, Files, Model
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Record
from raypan.nn import tensor_files
from raypan.nn.batching import Batch, Example, collate, usual_batch_tokens
from raypan.nn.encoders import lora
from raypan.nn.layers import cross_entropy
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError

Gather = Callable[[Tensor], Tensor]  # Every worker's rows, end to end, with their gradients.

_BACKBONE = "encoder.backbone."
_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
_CUDA_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation, as when other programs have filled a card.

log = logging.getLogger(__name__)


class NeuralModel(Model):
    """Scores with a network that maps a batch of examples to a row of outputs for each."""

    wants_gpu = True
    examples_in_a_block = 256  # They are made, and sent to a worker, together.
    refitted_files: tuple[str, ...] = ()  # Those that may differ when a run resumes.

    @classmethod
    @abstractmethod
    def start(cls, settings: Any, corpus: Corpus) -> tuple[Files, Mapping[str, Tensor]]:
        """Return the files other than weights, and any pretrained weights of `network.encoder`."""

    @abstractmethod
    def build(self) -> nn.Module:
        """Return a new network, with what is not to be trained frozen."""

    @abstractmethod
    def example(self, record: Record, rng: np.random.Generator) -> Example:
        """Return the network's input for one of the epoch's samples, with its `labels`."""

    def epoch_samples(self, corpus: Corpus, rng: np.random.Generator) -> pa.Table:
        """Return one epoch's records, in order. Every epoch must have as many."""
        return corpus.records.take(rng.permutation(len(corpus)))

    def loss(self, outputs: Tensor, batch: Batch, gather: Gather) -> Tensor:
        """Return the loss, summed over the labels by their `weights`, which are 0 for padding."""
        return cross_entropy(outputs, batch["labels"], batch["weights"])

    @property
    def has_additive_loss(self) -> bool:
        """Return whether a batch's loss is the sum of its examples' losses, each taken alone.

        Unless a model with its own `loss` says so, that loss always gets a whole step's outputs.
        """
        return type(self).loss is NeuralModel.loss

    @classmethod
    def untrained(
        cls, settings: Any, corpus: Corpus, seed: int, file: Uri | None = None
    ) -> "NeuralModel":
        """Return a model with its first weights.

        With a `file`, the weights go there one at a time, and are never in memory together:
        an encoder is built without touching their memory, and pretrained ones stay mapped.
        """
        torch.manual_seed(seed)
        files, pretrained = cls.start(settings, corpus)
        torch.manual_seed(seed)
        layout = cls(settings, files).build().state_dict()

        def first(name: str) -> Tensor:
            like, inner = layout[name], lora.pretrained_name(name.removeprefix(_BACKBONE))
            if not (pretrained and inner and name.startswith(_BACKBONE)):
                return like
            return pretrained[inner].to(like.dtype).reshape(like.shape)

        weights: Any = (
            tensor_files.write(file, layout, first)
            if file
            else to_safetensors({name: first(name) for name in layout})
        )
        return cls(settings, {**files, WEIGHTS: weights})

    def checkpoint_gradients(self, network: nn.Module) -> None:
        """Have the network compute its activations again in the backward pass, if it can."""
        log.warning(f"train.gradient_checkpointing does nothing for {self.settings.name}")

    def gains_from_bf16(self) -> bool:
        """Return whether its products are large enough that a CPU should train it in bf16."""
        return False

    @cached_property
    def device(self) -> torch.device:
        on_gpu = torch.cuda.is_available() if self.runtime.gpu is None else self.runtime.gpu
        if not on_gpu:
            return torch.device("cpu")
        # With shapes that vary, cuDNN's attention fails when memory runs short.
        torch.backends.cuda.enable_cudnn_sdp(False)
        return torch.device("cuda", torch.cuda.current_device())

    @cached_property
    def dtype(self) -> torch.dtype:
        """Return the type of its products. By default a GPU uses bf16, or fp16 if it lacks that."""
        if self.runtime.precision == "auto" and self.device.type == "cuda":
            has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
            return torch.bfloat16 if has_bf16 else torch.float16
        return _DTYPES.get(self.runtime.precision, torch.float32)

    def loaded(self) -> nn.Module:
        network = self.build()
        network.load_state_dict(safetensors.torch.load(bytes(self.files[WEIGHTS])))
        advice = "Use --device cpu, or a GPU with more free memory"
        with out_of_memory_as(UserError(f"the weights do not fit on {self.device}. {advice}")):
            return network.to(self.device)

    @cached_property
    def network(self) -> nn.Module:
        return self.loaded().eval()

    @cached_property
    def batch_tokens(self) -> int:
        """Return the most tokens in one batch. `run` lowers it when memory runs out."""
        return self.runtime.batch_tokens or usual_batch_tokens(self.device)

    def run(self, examples: Sequence[Example]) -> list[np.ndarray]:
        """Return each example's outputs, in the examples' order."""
        network, is_half = self.network, self.dtype != torch.float32
        sizes = np.array([example["ids"].size for example in examples])
        order, done, outputs = np.argsort(-sizes, kind="stable"), 0, []
        with torch.no_grad(), torch.autocast(self.device.type, self.dtype, enabled=is_half):
            while done < len(order):
                longest = int(sizes[order[done]])
                group = order[done : done + max(1, self.batch_tokens // (longest or 1))]
                try:
                    outputs.append(network(collate([examples[n] for n in group], self.device)))
                    done += len(group)
                except torch.OutOfMemoryError:
                    self._halve(len(group), longest)
        rows = [row for output in outputs for row in output.float().cpu().numpy()]
        return [rows[place] for place in np.argsort(order)]

    def _halve(self, count: int, longest: int) -> None:
        if count == 1:
            raise UserError(
                f"out of memory on {self.device} with a single input of {longest:,} tokens."
                " Use --device cpu, or a GPU with more free memory"
            ) from None
        self.batch_tokens = count * longest // 2
        log.warning("Out of memory. Going on with batches of %d tokens.", self.batch_tokens)


@contextmanager
def out_of_memory_as(replacement: UserError) -> Iterator[None]:
    """Raise that error instead, if the block runs out of a device's memory."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise replacement from None
    except torch.AcceleratorError as error:
        if getattr(error, "error_code", None) == _CUDA_OUT_OF_MEMORY:
            raise replacement from None
        raise


def to_safetensors(weights: Mapping[str, Tensor]) -> bytes:
    return safetensors.torch.save({name: each.cpu().contiguous() for name, each in weights.items()})
