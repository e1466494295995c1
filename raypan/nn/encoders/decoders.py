"""Decoder-only language models, such as Llama or GPT-2, as backbones."""

from collections.abc import Sequence
from typing import Any

import torch
from tokenizers.processors import TemplateProcessing
from torch import Tensor

from raypan.nn.encoders.packing import Packing

# Where the positions in a row start again, transformers keeps these models' inputs apart.
SHARING_ROWS = (
    *("llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "phi3", "smollm3", "olmo2"),
    *("gpt2", "gpt_neox"),
)


def is_decoder(config: Any) -> bool:
    """Return whether it is decoder-only. BERT and its kin count as encoders, causal or not."""
    import transformers

    kind = type(config)
    is_causal = kind in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not config.is_encoder_decoder
    return is_causal and kind not in transformers.MODEL_FOR_MASKED_LM_MAPPING


def end_each_text(tokenizer: Any) -> None:
    """Have the tokenizer end each text with its end-of-text token, which then serves as CLS."""
    if tokenizer.eos_token is None:
        raise ValueError("its tokenizer has no end-of-text token")
    usual = tokenizer.backend_tokenizer.encode("a").ids
    start = "start " if usual[0] == tokenizer.bos_token_id else ""
    special = {"end": tokenizer.eos_token_id} | ({"start": usual[0]} if start else {})
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
        f"{start}$A end", f"{start}$A end $B end", list(special.items())
    )


def states(backbone: Any, ids: Tensor, mask: Tensor, packs: bool) -> Tensor:
    """Return each token's state. With `packs`, short inputs take the place of others' padding."""
    if not packs:  # Padding comes last, where no real token sees it: it needs no mask.
        return _last_layer(backbone, input_ids=ids)
    packing = Packing(mask, together=False)
    starts = _starts(packing.lengths, packing.width)
    rows = max(starts) // packing.width + 1
    if rows == len(ids):
        return _last_layer(backbone, input_ids=ids)
    places = torch.tensor(starts).to(ids.device)[packing.owners] + packing.positions

    def in_rows(values: Tensor) -> Tensor:
        return ids.new_zeros(rows * packing.width).scatter(0, places, values).view(rows, -1)

    found = _last_layer(
        backbone, input_ids=in_rows(packing.pack(ids)), position_ids=in_rows(packing.positions)
    )
    return packing.unpack(found.flatten(0, 1).index_select(0, places))


def _last_layer(backbone: Any, **inputs: Tensor) -> Tensor:
    found: Tensor = backbone(**inputs, use_cache=False).last_hidden_state
    return found


def _starts(lengths: Sequence[int], width: int) -> list[int]:
    """Counted over all rows. From the longest down, each input joins the first row with room."""
    starts, filled = [0] * len(lengths), [0] * len(lengths)
    for number in sorted(range(len(lengths)), key=lambda each: -lengths[each]):
        row = next(row for row, used in enumerate(filled) if used + lengths[number] <= width)
        starts[number] = row * width + filled[row]
        filled[row] += lengths[number]
    return starts
