"""Examples as padded batches."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

Example = Mapping[str, np.ndarray]
Batch = dict[str, torch.Tensor]


def padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Stack the arrays, with zeros after each one's end along every axis."""
    shape = np.max([array.shape for array in arrays], axis=0)
    stacked = np.zeros((len(arrays), *shape), arrays[0].dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return stacked


def collate(examples: Sequence[Example], device: torch.device) -> Batch:
    """Pad examples into a batch. A GPU gets it from pinned memory, so the copy need not wait."""
    batch = {
        name: torch.from_numpy(padded([one[name] for one in examples])) for name in examples[0]
    }
    if device.type == "cuda":
        batch = {name: x.pin_memory().to(device, non_blocking=True) for name, x in batch.items()}
    return {name: x.float() if x.is_floating_point() else x.long() for name, x in batch.items()}


def concatenated(parts: Sequence[torch.Tensor]) -> torch.Tensor:
    """Join the rows of several batches, padded as if they had been collated together."""
    shape = np.max([part.shape for part in parts], axis=0).tolist()[1:]
    grown = [part.new_zeros(len(part), *shape) for part in parts]
    for target, part in zip(grown, parts, strict=True):
        target[tuple(map(slice, part.shape))] = part
    return torch.cat(grown)


def usual_batch_tokens(device: torch.device) -> int:
    """Return a batch size that fills a CPU's threads, or about a token for each MiB of a GPU."""
    if device.type == "cpu":
        return min(max(512 * torch.get_num_threads(), 2048), 16384)
    mebibytes: int = torch.cuda.get_device_properties(device).total_memory >> 20
    return min(1 << mebibytes.bit_length() - 1, 65536)
