"""Examples as padded batches."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch

Example = Mapping[str, np.ndarray]
Batch = dict[str, torch.Tensor]


def padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Stacked, with zeros after each array's end along every axis."""
    shape = np.max([array.shape for array in arrays], axis=0)
    stacked = np.zeros((len(arrays), *shape), arrays[0].dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return stacked


def collate(examples: Sequence[Example], device: torch.device) -> Batch:
    batch = {}
    for name in examples[0]:
        values = torch.from_numpy(padded([example[name] for example in examples])).to(device)
        batch[name] = values.float() if values.is_floating_point() else values.long()
    return batch


def by_length(examples: Sequence[Example], budget: int) -> Iterator[np.ndarray]:
    """The examples' numbers, longest first, in groups that pad to at most `budget` tokens."""
    lengths = np.array([example["ids"].size for example in examples])
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        count = max(1, budget // lengths[order[0]])
        yield order[:count]
        order = order[count:]
