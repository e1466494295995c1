"""Decoder-only language models, such as Llama or GPT-2, as backbones."""

from typing import Any

from tokenizers.processors import TemplateProcessing


def is_decoder(config: Any) -> bool:
    """BERT and its kin have causal forms too, and count as encoders."""
    import transformers

    kind = type(config)
    is_causal = kind in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not config.is_encoder_decoder
    return is_causal and kind not in transformers.MODEL_FOR_MASKED_LM_MAPPING


def end_each_text(tokenizer: Any) -> None:
    """With the end-of-text token. The last one has seen the whole input, as CLS has in BERT."""
    if tokenizer.eos_token is None:
        raise ValueError("its tokenizer has no end-of-text token")
    usual = tokenizer.backend_tokenizer.encode("a").ids
    start = "start " if usual[0] == tokenizer.bos_token_id else ""
    special = {"end": tokenizer.eos_token_id} | ({"start": usual[0]} if start else {})
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
        f"{start}$A end", f"{start}$A end $B end", list(special.items())
    )
