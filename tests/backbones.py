"""Real encoder architectures and tokenizers, tiny and with random weights."""

import json
from dataclasses import replace
from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from tokenizers.processors import TemplateProcessing

from raypan.nn.encoders.backbone import BackboneSettings, fetch
from tests import corpora

KINDS = ("bert", "roberta", "deberta-v2", "big_bird", "longformer", "modernbert")
DECODERS = ("llama", "gpt2")

_BERT = {"pad": "[PAD]", "cls": "[CLS]", "sep": "[SEP]", "unk": "[UNK]", "mask": "[MASK]"}
_ROBERTA = {"cls": "<s>", "pad": "<pad>", "sep": "</s>", "unk": "<unk>", "mask": "<mask>"}
_BIG_BIRD = {"pad": "<pad>", "eos": "</s>", "bos": "<s>", "unk": "<unk>"} | {
    role: _BERT[role] for role in ("cls", "sep", "mask")
}
# The kind of tokenizer, its special tokens, and what stands between two texts.
_TOKENIZERS = {
    "bert": ("wordpiece", _BERT, "[SEP]"),
    "roberta": ("bpe", _ROBERTA, "</s> </s>"),
    "deberta-v2": ("unigram", _BERT, "[SEP]"),
    "big_bird": ("unigram", _BIG_BIRD, "[SEP]"),
    "longformer": ("bpe", _ROBERTA, "</s> </s>"),
    "modernbert": ("bpe", _BERT, "[SEP]"),
    "distilbert": ("wordpiece", _BERT, "[SEP]"),
    "llama": ("bpe", _ROBERTA, "</s> </s>"),
    "gpt2": ("bpe", _ROBERTA, "</s> </s>"),
}
_SIZE = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 64,
}
_CONFIGS = {
    "bert": {},
    "roberta": {"max_position_embeddings": 514, "type_vocab_size": 1},
    "deberta-v2": {
        "relative_attention": True,
        "position_buckets": 256,
        "norm_rel_ebd": "layer_norm",
        "share_att_key": True,
        "pos_att_type": "p2c|c2p",
        "position_biased_input": False,
        "type_vocab_size": 0,
    },
    "big_bird": {"max_position_embeddings": 4096, "attention_type": "block_sparse"},
    "longformer": {"max_position_embeddings": 4098, "type_vocab_size": 1, "attention_window": 512},
    "modernbert": {"max_position_embeddings": 8192},
    "distilbert": {"hidden_dim": 64},
    "llama": {},
    "gpt2": {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0},
}
_ASCII = [chr(code) for code in range(33, 127)]


def tiny(kind, folder, dropout=0.1, **changes):
    """Saves a checkpoint of width 32 with two layers in `folder`, and returns that as a string."""
    tokenizer, special = Tokenizer.from_str(definition(kind)), _TOKENIZERS[kind][1]
    roles = {"bos": special["cls"], "eos": special["sep"]} | special
    places = ("hidden_dropout_prob", "attention_probs_dropout_prob")
    if kind == "modernbert":
        places = ("embedding_dropout", "attention_dropout", "mlp_dropout")
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=tokenizer.get_vocab_size(),
        **{
            f"{role}_token_id": tokenizer.token_to_id(roles[role])
            for role in ("pad", "bos", "eos", "cls", "sep")
        },
        **dict.fromkeys(places, float(dropout)),
        **_SIZE | _CONFIGS[kind] | changes,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.AutoModel.from_config(config).save_pretrained(folder)
    named = {f"{role}_token": token for role, token in special.items()}
    named |= {"eos_token": special["sep"]} if kind in DECODERS else {}
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **named).save_pretrained(
        folder
    )
    return str(folder)


def fetched(kind, folder, **changes):
    return fetch(BackboneSettings(name="any", backbone=tiny(kind, folder, **changes)))


def sharpened(pretrained):
    """Fresh weights attend almost evenly and have no biases, which would hide mistakes."""
    torch.manual_seed(0)
    weights = {
        name: each + (0.2 if "att" in name else 0.05) * torch.randn_like(each)
        for name, each in pretrained.weights.items()
    }
    return replace(pretrained, weights=weights)


def loaded(encoder, weights):
    encoder.backbone.load_state_dict(weights)
    return encoder.eval()


def batch_of(lengths):
    generator = torch.Generator().manual_seed(0)
    mask = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).long()
    ids = torch.randint(10, 100, mask.shape, generator=generator) * mask
    return {"ids": ids, "mask": mask, "segments": ids % 2}


@cache
def definition(kind):
    """A family's tokenizer as JSON, trained on made-up prose."""
    method, special, between = _TOKENIZERS[kind]
    options = {"special_tokens": list(special.values()), "show_progress": False, "vocab_size": 600}
    if method == "wordpiece":
        tokenizer = Tokenizer(models.WordPiece(unk_token=special["unk"]))
        tokenizer.normalizer = normalizers.BertNormalizer()
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        tokenizer.decoder = decoders.WordPiece()
        trainer = trainers.WordPieceTrainer(initial_alphabet=_ASCII, **options)
    elif method == "bpe":
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), **options
        )
    else:
        tokenizer = Tokenizer(models.Unigram())
        tokenizer.pre_tokenizer, tokenizer.decoder = (
            pre_tokenizers.Metaspace(),
            decoders.Metaspace(),
        )
        trainer = trainers.UnigramTrainer(
            initial_alphabet=_ASCII, unk_token=special["unk"], **options
        )
    tokenizer.train_from_iterator([corpora.prose(writer, 0) for writer in range(16)], trainer)
    cls, sep = special["cls"], special["sep"]
    segment = int(kind in ("bert", "deberta-v2"))
    tokenizer.post_processor = TemplateProcessing(
        single=f"{cls} $A {sep}",
        pair=f"{cls} $A {between} $B:{segment} {sep}:{segment}",
        special_tokens=[(token, tokenizer.token_to_id(token)) for token in (cls, sep)],
    )
    return _in_a_fixed_order(tokenizer.to_str(), len(special))


def _in_a_fixed_order(definition, special):
    """Training numbers the pieces in an order that differs from one process to the next."""
    tree = json.loads(definition)
    pieces = tree["model"]["vocab"]
    if isinstance(pieces, list):
        pieces[special:] = sorted([name, float(round(score))] for name, score in pieces[special:])
    else:
        if tree["model"]["type"] == "WordPiece":
            # Which parts of words it keeps differs too, so keep whole words and single characters.
            kept = (name for name in pieces if pieces[name] < special or name in corpora.WORDS)
            letters = [*_ASCII, *(f"##{letter}" for letter in _ASCII)]
            pieces = dict.fromkeys(letters, special) | {name: pieces[name] for name in kept}
        names = sorted(pieces, key=lambda name: (min(pieces[name], special), name))
        tree["model"]["vocab"] = {name: number for number, name in enumerate(names)}
    return json.dumps(tree)
