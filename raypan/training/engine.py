"""One worker's DeepSpeed engine. It needs a process group, and no Ray."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from raypan.config.settings import Train
from raypan.core.model import WEIGHTS
from raypan.nn.batching import Batch, Example, collate, concatenated
from raypan.nn.model import NeuralModel, out_of_memory_as
from raypan.training import distributed, sharding
from raypan.training.dataloader import BatchSampler
from raypan.training.loss_scaler import LossScaler
from raypan.training.sharding import ShardReader, Shards
from raypan.utils.errors import UserError
from raypan.utils.hashing import key_of
from raypan.utils.pipeline import chunks, prefetched

# Numbers that are sent at once. DeepSpeed's own default takes 2 GB, whatever the model's size.
_BUCKETS = {"cuda": 2**24, "cpu": 2**22}


class Engine:
    """Trains a network. Under ZeRO-3, it builds, loads and holds only a shard of each weight."""

    def __init__(
        self,
        model: NeuralModel,
        batch_sampler: BatchSampler,
        seed: int,
        lr: float,
        weights: ShardReader | None = None,
    ) -> None:
        self.model, self.batch_sampler, self.seed, self.lr = model, batch_sampler, seed, lr
        deepspeed, config = _deepspeed(model.device), self._config()
        settings = batch_sampler.settings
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
        distributed.wait_for_all()
        parts = deepspeed.initialize(model=module, optimizer=self._optimizer, config=config)
        self._engine = parts[0]
        # Otherwise the lack of room would show only in a step, and pass for too large a batch.
        torch.empty(self.numbers_to_come(), device=model.device)

    def numbers_to_come(self) -> int:
        """Return the least that training adds to the device, in gradients and AdamW's moments."""
        settings, workers = self.batch_sampler.settings, self.batch_sampler.workers
        if settings.offload != "none":
            return 0
        trained = (each for each in self.network.parameters() if each.requires_grad)
        whole = sum(getattr(each, "ds_numel", each.numel()) for each in trained)
        # By stage. ZeRO-3 has made room for its gradients already.
        gradients = whole, whole, whole // workers, 0
        moments = 2 * whole // workers if settings.zero_stage else 2 * whole
        return gradients[settings.zero_stage] + moments

    def batches(self, steps: Iterable[Sequence[Example]]) -> Iterator[list[Batch]]:
        """Yield each step's micro-batches. A GPU's are copied while the step before runs."""
        device = self.model.device
        stream = torch.cuda.Stream(device) if device.type == "cuda" else None

        def collated(examples: Sequence[Example]) -> list[Batch]:
            groups = chunks(examples, len(examples) // self.batch_sampler.passes)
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
        """Take a step, and return the mean loss (NaN if it failed) and the learning rate."""
        lr = self.lr * self.batch_sampler.lr_factor(number)
        for group in self._optimizer.param_groups:
            group["lr"] = lr
        loss = self._try_step(number, batches)
        while self.scaler and self.scaler.has_overflowed and math.isfinite(loss):
            loss = self._try_step(number, batches) if self.scaler.scale >= 1 else math.nan
        return loss, lr

    def weights(self) -> Shards:
        """Return this worker's share of the weights, frozen ones too. A step changes them."""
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
        factor = self.batch_sampler.workers * len(batches) * (scaler.scale if scaler else 1)
        total, gradients = torch.zeros((), device=device), None
        if len(batches) > 1 and not self.model.has_additive_loss:
            total, gradients = self._cache_gradients(number, batches, labels)
        for part, batch in enumerate(batches):
            outputs = self._forward(number, part, batch)
            if gradients:
                loss = (outputs * gradients[part]).sum()
            else:
                loss = self.model.loss(outputs, batch, distributed.gather) / labels
                total += loss.detach()
            self._engine.backward(loss * factor)
            if scaler and batch is batches[-1]:
                scaler.check()
            with holding_weights(device):
                self._engine.step()
        if scaler:
            scaler.update(number)
        norm = float(self._engine.get_global_grad_norm() or 0)
        mean, norm = distributed.summed([float(total), norm], device)
        return mean if math.isfinite(norm) and norm >= 0 else math.nan

    def _cache_gradients(
        self, number: int, batches: Sequence[Batch], labels: Tensor
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """Return the loss over all micro-batches at once, and its gradient at each one's outputs.

        This is gradient caching (Gao et al., 2021). Each micro-batch then runs again, with the
        same dropout, to carry that gradient back to the weights.
        """
        # Without gradients a GPU may choose other kernels, which draw other dropout. So a graph is
        # built and dropped, except under ZeRO-3, which would wait for its backward pass.
        with torch.set_grad_enabled(not self.is_sharded):
            outputs = [
                self._forward(number, part, batch).detach().float().requires_grad_()
                for part, batch in enumerate(batches)
            ]
        whole = {name: concatenated([batch[name] for batch in batches]) for name in batches[0]}
        loss = self.model.loss(concatenated(outputs), whole, distributed.gather) / labels
        return loss.detach(), torch.autograd.grad(loss, outputs)

    def _forward(self, number: int, part: int, batch: Batch) -> Tensor:
        torch.manual_seed(key_of(f"{self.seed}/dropout/{number}/{dist.get_rank()}/{part}"))
        outputs: Tensor = self._engine(batch)
        return outputs

    def _config(self) -> dict[str, Any]:
        settings = self.batch_sampler.settings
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
        rows, passes = len(self.batch_sampler.share(0, 0)[0]), self.batch_sampler.passes
        return {
            "train_micro_batch_size_per_gpu": rows // passes,
            "gradient_accumulation_steps": passes,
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


def holding_weights(device: torch.device) -> AbstractContextManager[None]:
    """Guard a block whose need of memory no smaller micro-batch would lower."""
    return out_of_memory_as(
        UserError(
            f"the weights, their gradients and the optimizer state do not fit on {device}.",
            "Try train.offload=optimizer, model.lora_rank=16, or train.zero_stage=3 on more GPUs",
        )
    )


def adamw(network: nn.Module, settings: Train) -> torch.optim.Optimizer:
    """Return an optimizer under which only matrices decay. A shard's true shape is `ds_shape`."""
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
