"""One worker's DeepSpeed engine. It needs a process group, and no Ray."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from raypan.config.settings import Train
from raypan.core.model import WEIGHTS
from raypan.nn.batching import Batch, Example, collate
from raypan.nn.model import NeuralModel
from raypan.training import distributed, sharding
from raypan.training.dataloader import BatchSampler
from raypan.training.loss_scaler import LossScaler
from raypan.training.sharding import ShardReader, Shards
from raypan.utils.hashing import key_of
from raypan.utils.pipeline import chunks, prefetched

# Numbers that are sent at once. DeepSpeed's own default takes 2 GB, whatever the model's size.
_BUCKETS = {"cuda": 2**24, "cpu": 2**22}


class Engine:
    """Under ZeRO-3, a worker builds, loads and holds only its own shard of each weight.

    With a `chunk_size`, a forward pass takes at most that many examples, and the loss still sees
    whole micro-batches.
    """

    def __init__(
        self,
        model: NeuralModel,
        schedule: BatchSampler,
        seed: int,
        rate: float,
        weights: ShardReader | None = None,
        chunk_size: int | None = None,
    ) -> None:
        self.chunk_size = chunk_size
        self.model, self.schedule, self.seed, self.rate = model, schedule, seed, rate
        deepspeed, config, settings = _deepspeed(model.device), self._config(), schedule.settings
        deepspeed.init_distributed(dist.get_backend())
        self.is_sharded = settings.zero_stage == 3
        # Its overrides of torch's functions would stick in any library that `build` imports.
        with deepspeed.zero.Init(
            config_dict_or_path=config, enabled=self.is_sharded, tensor_overrides=[]
        ):
            self.network = model.build().to(model.device).train()
        sharding.load_weights(self.network, weights or ShardReader([model.files[WEIGHTS]]))
        if settings.gradient_checkpointing:
            model.checkpoint_gradients(self.network)
        self._optimizer, self.scaler = adamw(self.network, settings), None
        if model.dtype == torch.float16:
            self.scaler = LossScaler(self.network, self._optimizer, model.device)
        module = _Module(self.network, model.device, in_fp16=bool(self.scaler))
        parts = deepspeed.initialize(model=module, optimizer=self._optimizer, config=config)
        self._engine = parts[0]

    def batches(self, steps: Iterable[Sequence[Example]]) -> Iterator[list[Batch]]:
        """Each step's micro-batches. Those for a GPU are copied while the step before runs."""
        device = self.model.device
        stream = torch.cuda.Stream(device) if device.type == "cuda" else None

        def collated(examples: Sequence[Example]) -> list[Batch]:
            groups = chunks(examples, len(examples) // self.schedule.passes)
            if stream is None:
                return [collate(each, device) for each in groups]
            with torch.cuda.device(device), torch.cuda.stream(stream):
                batches = [collate(each, device) for each in groups]
            stream.synchronize()
            for tensor in (each for batch in batches for each in batch.values()):
                tensor.record_stream(torch.cuda.default_stream(device))
            return batches

        return prefetched(collated, steps) if stream else map(collated, steps)

    def step(self, number: int, batches: Sequence[Batch]) -> tuple[float, float]:
        """The mean loss over all workers' labels, which is NaN if the step failed, and the rate."""
        rate = self.rate * self.schedule.rate_factor(number)
        for group in self._optimizer.param_groups:
            group["lr"] = rate
        loss = self._try_step(number, batches)
        while self.scaler and self.scaler.has_overflowed and math.isfinite(loss):
            loss = self._try_step(number, batches) if self.scaler.scale >= 1 else math.nan
        return loss, rate

    @property
    def passes(self) -> int:
        """Return how many backward passes each worker makes in a full step."""
        rows = self._micro_batch_size
        return self.schedule.passes * -(-rows // (self.chunk_size or rows))

    def weights(self) -> Shards:
        """This worker's share, frozen ones included. The next step changes them."""
        return sharding.weights(self.network)

    def optimizer_state(self) -> Shards:
        return sharding.optimizer_state(self._engine, self._optimizer)

    def load_optimizer_state(self, saved: ShardReader) -> None:
        sharding.load_optimizer_state(self._engine, self._optimizer, saved)

    def close(self) -> None:
        self._engine.destroy()

    def _try_step(self, number: int, batches: Sequence[Batch]) -> float:
        device, scaler = self.model.device, self.scaler
        labels = torch.stack([(batch["weights"] > 0).sum() for batch in batches]).sum()
        dist.all_reduce(labels)
        # DeepSpeed averages over workers and passes, where these losses are to be added.
        factor = self.schedule.workers * len(batches) * (scaler.scale if scaler else 1)
        total = torch.zeros((), device=device)
        for part, batch in enumerate(batches):
            seed = f"{self.seed}/dropout/{number}/{dist.get_rank()}/{part}"
            total += self._accumulate(batch, seed, labels, factor, is_last=batch is batches[-1])
        if scaler:
            scaler.check()
        self._engine.step()
        if scaler:
            scaler.update(number)
        norm = float(self._engine.get_global_grad_norm() or 0)
        mean, norm = distributed.summed([float(total), norm], device)
        return mean if math.isfinite(norm) and norm >= 0 else math.nan

    def _accumulate(
        self, batch: Batch, seed: str, labels: Tensor, factor: float, is_last: bool
    ) -> Tensor:
        """Add a micro-batch's gradients to the step's, and return its share of the mean loss.

        One that is larger than `chunk_size` goes by gradient caching (Gao et al., 2021). The loss
        is taken on all chunks' outputs, and then each chunk runs again, with the same dropout, to
        carry its outputs' gradient back. All workers have as many rows, and so as many chunks.
        """
        rows = len(batch["weights"])
        if rows <= (size := self.chunk_size or rows):
            outputs = self._forward(batch, seed, is_last)
            loss = self.model.loss(outputs, batch, distributed.gather) / labels
            self._engine.backward(loss * factor)
            return loss.detach()

        def forward(start: int, is_last: bool = False) -> Tensor:
            chunk = {name: each[start : start + size] for name, each in batch.items()}
            return self._forward(chunk, f"{seed}/{start}", is_last)

        starts = range(0, rows, size)
        # Without gradients a GPU may choose other kernels, which draw other dropout. So a graph is
        # built and dropped, except under ZeRO-3, which would wait for its backward pass.
        with torch.set_grad_enabled(not self.is_sharded):
            outputs = torch.cat([forward(start).detach() for start in starts]).requires_grad_()
        loss = self.model.loss(outputs, batch, distributed.gather) / labels
        (gradients,) = torch.autograd.grad(loss * factor, outputs)
        for start, gradient in zip(starts, gradients.split(size), strict=True):
            again = forward(start, is_last and start == starts[-1])
            self._engine.backward((again.float() * gradient).sum())
        return loss.detach()

    def _forward(self, batch: Batch, seed: str, is_last: bool) -> Tensor:
        """Return the network's outputs. `is_last` says that their backward pass ends the step."""
        self._engine.set_gradient_accumulation_boundary(is_last)
        torch.manual_seed(key_of(seed))
        outputs: Tensor = self._engine(batch)
        return outputs

    @property
    def _micro_batch_size(self) -> int:
        return len(self.schedule.share(0, 0)[0]) // self.schedule.passes

    def _config(self) -> dict[str, Any]:
        schedule, settings = self.schedule, self.schedule.settings
        to_cpu = {"device": "cpu", "pin_memory": self.model.device.type == "cuda"}
        bucket = _BUCKETS[self.model.device.type]
        zero: dict[str, Any] = {
            "stage": settings.zero_stage,
            "reduce_bucket_size": bucket,
            "allgather_bucket_size": bucket,
            # By default ZeRO-3 keeps a billion gathered numbers, which is all of most encoders.
            "stage3_prefetch_bucket_size": bucket,
            "stage3_max_live_parameters": 2 * bucket,
            "stage3_max_reuse_distance": 2 * bucket,
            "sub_group_size": 4 * bucket,
        }
        zero |= {"offload_optimizer": to_cpu} if settings.offload != "none" else {}
        zero |= {"offload_param": to_cpu} if settings.offload == "all" else {}
        # ZeRO-3 sends small weights in bf16 in an engine's first step only, so a resumed run would
        # round differently. On CPU, where runs repeat to the bit, all is sent in fp32.
        is_exact = settings.zero_stage == 3 and self.model.device.type == "cpu"
        return {
            "train_micro_batch_size_per_gpu": self._micro_batch_size,
            "gradient_accumulation_steps": schedule.passes,
            "gradient_clipping": settings.clip,
            "zero_optimization": zero,
            "zero_force_ds_cpu_optimizer": False,  # DeepSpeed would have to compile its own.
            "torch_autocast": {
                "enabled": self.model.dtype == torch.bfloat16,
                "dtype": "bfloat16",
                **({"lower_precision_safe_modules": []} if is_exact else {}),
            },
            "steps_per_print": 2**62,
        }


class _Module(nn.Module):
    """DeepSpeed switches off any autocast but its own, so that of fp16 must start inside."""

    def __init__(self, network: nn.Module, device: torch.device, in_fp16: bool) -> None:
        super().__init__()
        self.network = network
        self._autocast = torch.autocast(device.type, torch.float16) if in_fp16 else nullcontext()

    def forward(self, batch: Batch) -> Tensor:
        with self._autocast:
            outputs: Tensor = self.network(batch)
        return outputs


def adamw(network: nn.Module, settings: Train) -> torch.optim.Optimizer:
    """Only weight matrices decay. A sharded parameter has its true shape in `ds_shape`."""
    trained = [each for each in network.parameters() if each.requires_grad]
    is_matrix = {each: len(getattr(each, "ds_shape", each.shape)) > 1 for each in trained}
    groups = [
        {"params": [each for each in trained if is_matrix[each] == decays], "weight_decay": decay}
        for decays, decay in ((True, settings.weight_decay), (False, 0.0))
    ]
    return torch.optim.AdamW([each for each in groups if each["params"]], fused=True)


def _deepspeed(device: torch.device) -> Any:
    """It picks its device when it is imported. As set here, it compiles nothing."""
    os.environ["DS_ACCELERATOR"] = device.type
    if device.type == "cuda":
        os.environ["LOCAL_RANK"] = str(device.index)  # DeepSpeed takes it for the device's number.
    import deepspeed

    # Reading this would probe the compilers, which fails on a GPU host with no CUDA toolkit.
    deepspeed.ops.__compatible_ops__ = {}
    return deepspeed
