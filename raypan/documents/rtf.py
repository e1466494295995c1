"""Rich Text Format. striprtf knows its control words, but would not tell quotations from prose."""

from typing import Any

import regex
from striprtf.striprtf import charset_map, destinations, specialchars

from raypan.documents import blocks, markup
from raypan.documents.blocks import Content, TextBlock
from raypan.documents.markup import Role
from raypan.utils.errors import BadRecord
from raypan.utils.notices import DocumentCode

_TOKEN = regex.compile(
    rb"(?P<text>(?:[^\\{}]++|\\'[\da-fA-F]{2}|\\u-?\d+)++)"
    rb"|\\(?P<word>[a-zA-Z]+)(?P<number>-?\d+)? ?|\\(?P<word>[^a-zA-Z])|[{}]"
)
_ESCAPE = regex.compile(rb"\\'(..)|[\r\n]")
_FONT = regex.compile(rb"\\f(\d+)(?:\\[a-z]+\d* ?){0,4}?\\fcharset(\d+)")
_ENDS = ("par", "cell", "nestcell", "row", "sect", "page", "\n", "\r")
_KINDS = {"footnote": blocks.NOTES, "annotation": blocks.EDITS}
_KINDS |= {edge + page: blocks.HEADS for edge in ("header", "footer") for page in ("", *"flr")}
_RESETS = {"plain": {"v", "deleted", "super", "f"}, "pard": {"li", "fi", "intbl", "ls"}}
_RESETS |= {"nosupersub": {"super"}}
_SWITCHES = {"uc", "ansicpg", "deff"}.union(*_RESETS.values())


def parse(content: bytes, encoding: str) -> Content:
    """Read a file as if its tracked changes were accepted."""
    if not content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{\\rtf"):
        raise BadRecord("is not really an .rtf file")
    fonts = {int(font): charset_map.get(int(own)) for font, own in _FONT.findall(content)}
    reader, at = markup.Walker(), content.index(b"{") + 1
    groups: list[dict[str, Any]] = [{"uc": 1, "ansicpg": 1252}]
    while groups:
        if not (token := _TOKEN.match(content, at)):
            raise BadRecord("is damaged: it ends too early")
        word, number = (token["word"] or b"").decode("latin-1"), int(token["number"] or 1)
        at, state, text = token.end() + (max(number, 0) if word == "bin" else 0), groups[-1], ""
        if token[0] == b"{":
            groups.append(dict(state))
        elif token[0] == b"}":
            groups.pop()
        elif word in _KINDS or word == "shptxt":
            state.update(kind=_KINDS.get(word), is_skipped=False)
        elif word == "*" or word in destinations or word == "listtext":
            state["is_skipped"] = True
        elif word in _SWITCHES:
            state[word] = number
        elif word in _RESETS:
            groups[-1] = {key: value for key, value in state.items() if key not in _RESETS[word]}
        elif state.get("is_skipped"):
            continue
        elif word in _ENDS and not (state.get("kind") or state.get("deleted")):
            indent = (state.get("li", 0) + min(state.get("fi", 0), 0)) / 20
            reader.end(Role(indent=None if state.get("intbl") or "ls" in state else indent))
        elif word:
            text = specialchars.get(word, "")
        else:
            font = fonts.get(state.get("f", state.get("deff", 0)))
            codec = f"cp{state['ansicpg']}" if font in (None, "cp1252") else font
            text = _decoded(token["text"], codec, state["uc"])
        if kind := state.get("kind") or ((state.get("v") or state.get("deleted")) and blocks.EDITS):
            reader.blocks.append(TextBlock(text, kind))
        elif text:
            reader.runs.append((bool(state.get("super")), text))
    reader.end(Role())
    return Content(reader.blocks, [DocumentCode.TRACKED()] if b"\\revised" in content else [])


def _decoded(text: bytes, codec: str, fallbacks: int) -> str:
    """A character's number in Unicode is followed by `fallbacks` bytes for older programs."""
    pieces = regex.split(rb"\\u(-?\d+) ?(?:[\r\n]*(?:\\'..|[^\\\r\n])){0,%d}" % fallbacks, text)
    raws = (each and _ESCAPE.sub(_unescaped, each) for each in pieces[::2])
    signs = [*(chr(int(each) % 2**16) for each in pieces[1::2]), ""]
    return "".join(raw.decode(codec, "replace") + s for raw, s in zip(raws, signs, strict=True))


def _unescaped(match: regex.Match[bytes]) -> bytes:
    return bytes.fromhex((match[1] or b"").decode())
