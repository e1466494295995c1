"""Decodes pages and mail by the charsets that they declare, as browsers and mail programs do."""

import codecs
from contextlib import suppress

import webencodings

from raypan.storage import lines
from raypan.storage.lines import MAX_RECORD_BYTES
from raypan.utils.errors import BadRecord

_WIDER = {"gbk": "gb18030", "iso2022_jp": "iso2022_jp_ext"}
_MOST_BROKEN = 0.02  # Of the characters outside ASCII. With more, the charset is not the real one.


def decoded(content: bytes, label: str | None, encoding: str) -> str:
    """Decode by the declared charset, or by `encoding` if there is none or it does not fit."""
    if len(content) > MAX_RECORD_BYTES:
        raise BadRecord(f"has more markup than the limit of {MAX_RECORD_BYTES >> 20} MiB")
    known = webencodings.lookup(label or "")
    name = known.codec_info.name if known and known.name != "replacement" else label or ""
    if label in ("us-ascii", "ascii"):  # Programs write it when they know no better.
        with suppress(BadRecord):
            return lines.decode_file(content, encoding)
    with suppress(LookupError, UnicodeError):
        text = webencodings.decode(content, _encoding(_WIDER.get(name, name)), "mend")[0]
        wide = len(text) - len(text.encode("ascii", "ignore"))
        if text.count("\ufffd") <= _MOST_BROKEN * wide:
            return text
    return lines.decode_file(content, encoding)


def _encoding(name: str) -> webencodings.Encoding:
    b"".decode(name)  # Raises LookupError for a codec that is not of text.
    return webencodings.Encoding(name, codecs.lookup(name))


def _mend(error: UnicodeError) -> tuple[str, int]:
    """Japanese programs put Windows's own characters, such as ①, in JIS's unused rows."""
    assert isinstance(error, UnicodeDecodeError)
    pair = [each & 0x7F for each in error.object[error.start : error.start + 2]]
    if "jp" not in error.encoding or len(pair) < 2 or min(pair) < 0x21:
        return "\ufffd", error.end
    lead, trail = divmod((pair[0] - 0x21) * 94 + pair[1] - 0x21, 188)
    shifted = lead + (0x81 if lead < 0x1F else 0xC1), trail + (0x40 if trail < 0x3F else 0x41)
    return bytes(shifted).decode("cp932", "replace"), error.start + 2


codecs.register_error("mend", _mend)
