"""From weighted n-grams to a unit vector, and the contrastive loss on such vectors."""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, normalize, softplus

from raypan.nn.batching import Batch
from raypan.nn.model import Gather

_FIRST_SPREAD = 0.02
_DROPOUT = 0.1
_UNSEEN = -1e4  # Finite, so that a row with nothing to compare has no NaN in its gradient.


class Network(nn.Module):
    """A row of a batch has several texts end to end: their n-grams' `ids` and `values`, and the
    number of n-grams of each in `sizes`. A text of size 0 is padding.

    The texts may come in parts, each of which holds some n-grams of them all. `sizes` then has one
    more axis, before that of the texts.
    """

    def __init__(self, ngrams: int, width: int, hidden: int, dimensions: int) -> None:
        super().__init__()
        table = torch.empty(ngrams, width)  # Drawing it is slow, and only a new model needs that.
        self.ngrams = nn.EmbeddingBag.from_pretrained(table, freeze=False, mode="sum")
        self.bias = nn.Parameter(torch.zeros(width))
        last = nn.Linear(hidden, dimensions)
        nn.init.zeros_(last.weight)
        self.hidden = nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Dropout(_DROPOUT), last)
        self.dimensions = dimensions

    def draw_first_layer(self) -> None:
        """Fill the first layer with random weights."""
        nn.init.normal_(self.ngrams.weight, std=_FIRST_SPREAD)

    def forward(self, batch: Batch) -> Tensor:
        ids, values, sizes = batch["ids"], batch["values"], batch["sizes"].flatten()
        rows, texts = len(ids), batch["sizes"].shape[-1]
        if rows > 1:
            places = torch.arange(ids.shape[1], device=ids.device)
            is_real = places < sizes.view(rows, -1).sum(1, keepdim=True)
            real = torch.nonzero_static(is_real.flatten(), size=int(sizes.sum()))
            ids, values = ids.take(real), values.take(real)
        sums = self.ngrams(ids.flatten(), sizes.cumsum(0) - sizes, values.flatten())
        sums = sums.view(rows, -1, texts, sums.shape[1]).sum(1).flatten(0, 1) + self.bias
        states = layer_norm(sums, sums.shape[1:])
        vectors = normalize(states[:, : self.dimensions] + self.hidden(states).float())
        return vectors.view(rows, texts, -1)


def contrastive_loss(vectors: Tensor, batch: Batch, gather: Gather, scale: float) -> Tensor:
    """Return the GE2E loss of speaker verification.

    Each text must be nearer to the mean of its row's other texts than to the mean of any row, on
    any worker, by another author.
    """
    is_text, weights = batch["sizes"] > 0, batch["weights"]
    authors = batch["author"].masked_fill(weights == 0, -1)
    vectors = vectors * is_text[..., None]
    sums = vectors.sum(1)
    all_means, all_authors = gather(normalize(sums)), gather(authors).flatten()
    with torch.autocast(vectors.device.type, enabled=False):
        own = (vectors * normalize(sums[:, None] - vectors, dim=2)).sum(2)
        others = scale * vectors @ all_means.T
    is_rival = (all_authors >= 0) & (all_authors != authors)
    rivals = others.masked_fill(~is_rival[:, None], _UNSEEN).logsumexp(2)
    losses = (softplus(rivals - scale * own) * is_text).sum(1) / is_text.sum(1).clamp(min=1)
    return (losses * weights[:, 0]).sum()
