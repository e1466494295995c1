"""The evidence network as a torch module, and its loss."""

from collections import deque
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from raypan.nn.batching import Batch
from raypan.tasks.verification.evidence import novelty
from raypan.tasks.verification.evidence.network import (
    HOME_TRAITS,
    Network,
    Standing,
    Views,
    first_weights,
)
from raypan.tasks.verification.evidence.reference import STEP
from raypan.utils.hashing import seeded_rng

_FIRST = first_weights(seeded_rng("evidence"))
_SURE = np.log(4)  # Wrong odds beyond this cost more than Cllr says.
_MISFIT_SHARE = 0.2
_REMEMBERED, _PAIRS_KEPT = 2500, 384  # Episodes, which take 60 kB each, and pairs of each.
_NOISE = 0.15  # On a text's traits, or the network would know its few collections by heart.


class Measured(NamedTuple):
    """An episode as the last layers read it. Without a reference, some of it has no columns."""

    traits: Tensor  # This and the next four have a row for each text.
    novelty: Tensor
    misfit: Tensor
    usual: Tensor
    spread: Tensor
    pairs: Tensor  # This and the rest have a row for each pair.
    similarities: Tensor
    scores: Tensor
    same: Tensor
    weights: Tensor

    @property
    def has_reference(self) -> bool:
        return bool(self.usual.shape[1])

    def remembered(self) -> "Measured":
        """Return a copy without gradients, and with a sample of the pairs."""
        rows = torch.multinomial(self.weights + 1e-12, _PAIRS_KEPT, replacement=True)
        weights = (self.weights.sum() / _PAIRS_KEPT).expand(_PAIRS_KEPT)
        own = *self[:5], *(each[rows] for each in self[5:-1]), weights
        return Measured(*(each.detach().clone() for each in own))


class EvidenceModule(nn.Module):
    """A module that maps a batch of episodes to their losses. Any other batch gives its weights.

    Measuring an episode takes far longer than judging it, and the layers that judge need many more
    episodes than those that measure. So each new one may be joined by `replay` earlier ones.
    """

    def __init__(
        self, caution: float, replay: int = 0, first: Mapping[str, np.ndarray] | None = None
    ) -> None:
        super().__init__()
        self._caution, self._replay = caution, replay
        self._memory = deque[Measured](maxlen=_REMEMBERED)
        for name in _FIRST:
            self.register_parameter(name, nn.Parameter(torch.tensor((first or _FIRST)[name])))

    def forward(self, batch: Batch) -> Tensor:
        # Each weight gets a gradient in the same order whatever the episode, as ZeRO needs.
        flat = torch.cat([getattr(self, name).flatten() for name in _FIRST]).float()
        if "pairs" not in batch:
            return flat
        network = Network(unflattened(flat), torch)
        episodes = (dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True))
        with torch.autocast(flat.device.type, enabled=False):
            return torch.stack([self._mean_loss(network, measure(network, e)) for e in episodes])

    def _mean_loss(self, network: Network, new: Measured) -> Tensor:
        every = [new]
        if self._replay:
            earlier = torch.randperm(len(self._memory))[: self._replay].tolist()
            every += [self._memory[number] for number in earlier]
            self._memory.append(new.remembered())
        groups = ([e for e in every if e.has_reference == kind] for kind in (True, False))
        losses = [self._loss(network, own) for own in groups if own]
        return torch.stack(losses).sum() / len(every)

    def _loss(self, network: Network, episodes: Sequence[Measured]) -> Tensor:
        """Return the sum of the losses of episodes that all have a reference, or all have none."""
        starts, moved = accumulate((len(each.traits) for each in episodes), initial=0), []
        for each, start in zip(episodes, starts, strict=False):
            noise = _NOISE * self.training * torch.randn_like(each.traits[:1])
            moved.append(each._replace(traits=each.traits + noise, pairs=each.pairs + start))
        both = Measured(*map(torch.cat, zip(*moved, strict=True)))
        wrong = judge(network, both) * (1 - 2 * both.same)
        costs = functional.softplus(wrong) / np.log(2) + self._caution * (wrong - _SURE).relu()
        misfit = functional.binary_cross_entropy_with_logits(
            network.misfit(both.novelty), both.misfit
        )
        return costs @ both.weights + _MISFIT_SHARE * len(episodes) * misfit


def unflattened(flat: Tensor) -> dict[str, Tensor]:
    """Return each weight by its name, from all of them end to end."""
    parts = zip(_FIRST.items(), flat.split([each.size for each in _FIRST.values()]), strict=True)
    return {name: part.view(like.shape) for (name, like), part in parts}


def measure(network: Network, episode: Batch) -> Measured:
    """Set the texts of one episode, whose arrays may be padded, against its reference."""
    size, asked, count = episode["shape"].tolist()
    traits, measures = episode["traits"][:asked].tensor_split([-novelty.SIZE], 1)
    pairs, scores, *labels = (
        episode[n][:count] for n in ("pairs", "scores", "same", "pair_weights")
    )
    if size:
        similarities, *standing, traits = _against(network, episode, size, traits)
        similarities = similarities[:, pairs[:, 0], pairs[:, 1]].T
    else:
        similarities, standing = scores[:, :0], [traits[:, :0]] * 2
        traits = traits[:, novelty.SIZE - HOME_TRAITS :]
    texts = traits, measures, episode["misfit"][:asked].expand(asked), *standing
    return Measured(*texts, pairs, similarities, scores, *labels)  # type: ignore[call-arg]


def judge(network: Network, measured: Measured) -> Tensor:
    """Return each pair's log likelihood ratio. It does not train the detection of misfits."""
    frozen = {n: each.detach() for n, each in network.weights.items() if n.startswith("misfit")}
    network, sides = Network({**network.weights, **frozen}, torch), measured.pairs.T
    if not measured.has_reference:
        context = network.home_context(measured.traits, measured.novelty)
        return network.home_log_ratios(*measured.scores.T, *context[sides])
    standing = measured.usual, measured.spread, network.context(measured.traits, measured.novelty)
    both = (Standing(*(each[rows] for each in standing)) for rows in sides)
    return network.log_ratios(measured.similarities, measured.scores, *both)


def _against(network: Network, episode: Batch, size: int, traits: Tensor) -> tuple[Tensor, ...]:
    """Return the texts' similarities to each other, and then their standing."""
    edges, count = episode["edges"].tolist(), size + len(traits)
    z = episode["z"].view(torch.int8)[:count, : edges[-1]].float()
    squares = (STEP * network.ngram_weights(episode["statistics"][: edges[-1]])) ** 2
    # These are the cosines of `network.blocks`, with less work in the backward pass.
    products = torch.stack([(z[:, a:b] * squares[a:b]) @ z[:, a:b].T for a, b in pairwise(edges)])
    sizes = (products.diagonal(0, 1, 2) + 1e-9).sqrt()
    cosines = products / sizes[:, None] / sizes[..., None]
    subject, is_self = episode["subject"][:count, :size], episode["is_self"][: len(traits), :size]
    views = Views(network, cosines[:, :size, :size], subject[:size])
    placed = views.place(cosines[:, size:, :size], subject[size:], is_self)
    standing = views.standing(cosines[:, size:, :size], placed, is_self, traits)
    return views.similarities(cosines[:, size:, size:], placed, placed), *standing
