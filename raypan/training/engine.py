"""One worker's DeepSpeed engine. It needs a process group, and no Ray."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from raypan.config.settings import Train
from raypan.nn.batching import Example, collate
from raypan.nn.model import NeuralModel, uses_bf16
from raypan.training import distributed, optimizer_state
from raypan.training.dataloader import Schedule
from raypan.utils.hashing import key_of
from raypan.utils.pipeline import chunks

_BUCKET = 2**24  # DeepSpeed's own default takes 2 GB, whatever the model's size.


class Engine:
    def __init__(
        self,
        model: NeuralModel,
        schedule: Schedule,
        seed: int,
        rate: float,
        weights: Mapping[str, Tensor] | None = None,
    ) -> None:
        self.model, self.schedule, self.seed, self.rate = model, schedule, seed, rate
        network = model.loaded().train()
        if weights:
            network.load_state_dict(weights)
        self._optimizer = adamw(network, schedule.settings)
        self.engine = _deepspeed(model.device).initialize(
            model=network, optimizer=self._optimizer, config=self._config()
        )[0]

    def step(self, number: int, examples: Sequence[Example]) -> tuple[float, float]:
        """The mean loss over all workers' labels, which is NaN if the step failed, and the rate."""
        schedule, device = self.schedule, self.model.device
        rate = self.rate * schedule.rate_factor(number)
        for group in self._optimizer.param_groups:
            group["lr"] = rate
        own = sum(int((example["weights"] > 0).sum()) for example in examples)
        (labels,) = distributed.summed([own], device)
        total = torch.zeros((), device=device)
        for part, some in enumerate(chunks(examples, len(examples) // schedule.passes)):
            torch.manual_seed(key_of(f"{self.seed}/dropout/{number}/{dist.get_rank()}/{part}"))
            batch = collate(some, device)
            loss = self.model.loss(self.engine(batch), batch, distributed.gather) / labels
            # DeepSpeed averages over workers and passes, where these losses are to be added.
            self.engine.backward(loss * schedule.workers * schedule.passes)
            self.engine.step()
            total += loss.detach()
        norm = float(self.engine.get_global_grad_norm() or 0)
        mean, norm = distributed.summed([float(total), norm], device)
        return mean if math.isfinite(norm) and norm >= 0 else math.nan, rate

    def weights(self) -> dict[str, Tensor]:
        """Whole, frozen ones included. Every worker must call it."""
        own = self.engine.module.state_dict(keep_vars=True)
        return {name: _whole(value).to("cpu", copy=True) for name, value in own.items()}

    def optimizer_state(self) -> dict[str, Tensor]:
        """This worker's share of the optimiser's state."""
        return optimizer_state.state_dict(self.engine, self._optimizer)

    def load_optimizer_state(self, saved: Mapping[str, Tensor]) -> None:
        optimizer_state.load_state_dict(self.engine, self._optimizer, saved)

    def close(self) -> None:
        self.engine.destroy()

    def _config(self) -> dict[str, Any]:
        settings = self.schedule.settings
        buckets = {"reduce_bucket_size": _BUCKET, "allgather_bucket_size": _BUCKET}
        # ZeRO-3 sends small weights in bf16 in an engine's first step only, so a resumed run would
        # round differently. On CPU, where runs repeat to the bit, all is sent in fp32.
        is_exact = settings.zero_stage == 3 and self.model.device.type == "cpu"
        return {
            "train_micro_batch_size_per_gpu": len(self.schedule.share(0, 0)[0])
            // self.schedule.passes,
            "gradient_accumulation_steps": self.schedule.passes,
            "gradient_clipping": settings.clip,
            "zero_optimization": {"stage": settings.zero_stage, **buckets},
            "torch_autocast": {
                "enabled": uses_bf16(settings.precision, self.model.device),
                "dtype": "bfloat16",
                **({"lower_precision_safe_modules": []} if is_exact else {}),
            },
            "steps_per_print": 2**62,
        }


def _whole(value: Any) -> Tensor:
    """Under autocast, ZeRO-3's own gathering would round the weights to bf16."""
    is_sharded = hasattr(value, "ds_id")
    whole: Tensor = distributed.gather(value.ds_tensor.detach()) if is_sharded else value.detach()
    return whole[: value.ds_numel].view(value.ds_shape) if is_sharded else whole


def adamw(network: nn.Module, settings: Train) -> torch.optim.Optimizer:
    trained = [each for each in network.parameters() if each.requires_grad]
    groups = [
        {
            "params": [each for each in trained if each.ndim > 1],
            "weight_decay": settings.weight_decay,
        },
        {"params": [each for each in trained if each.ndim <= 1], "weight_decay": 0.0},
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
