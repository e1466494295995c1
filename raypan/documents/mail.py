"""Mail saved as .eml: what its sender wrote, without the mail that it answers or forwards."""

import email
import email.policy
from email.message import MIMEPart
from itertools import chain

import regex

from raypan.documents import plain, web
from raypan.documents.blocks import QUOTATIONS, REPLIES, SIGNATURES, Block, Content
from raypan.utils.errors import BadRecord

_HEADERS = ("from", "to", "subject", "date", "content-type")
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_IS_ENCRYPTED = "is encrypted. Save its text from your mail program"
# Where a program puts earlier mail below the answer, without marking each line of it.
_EARLIER = r"""(?:
    -{2,20}\ ?(?i:original|forwarded|ursprüngliche|weitergeleitete|oorspronkelijk|doorgestuurd
        |message\ (?:d'origine|transféré)|mensaje\ (?:original|reenviado))[^\n]{0,200}?--
    | Begin\ forwarded\ message:
    | (?:_{10,100}\s+)?\*?(?:From|Von|De|Van|Od|Da)\ ?:[^\n]{1,200}?\s+
        \*?(?:Sent|Date|To|Gesendet|Datum|Envoyé|Enviado(?:\ el)?|Verzonden|Wysłano|Inviato)\ ?:
)"""
_EARLIER_LINE, _EARLIER_BLOCK = (
    regex.compile(rf"(?mx)^{_EARLIER}"),
    regex.compile(f"(?x){_EARLIER}"),
)
_WROTE = r"(?:wrote|writes|schrieb|écrit|escribió|schreef|napisał|scritto)"
_ATTRIBUTION = (
    rf"(?:(?:On|Am|Le|El|Op|Il) [^\n]{{0,200}}\n)?[^\n]{{0,200}}\b{_WROTE}[^\n]{{0,100}}:"
)
_QUOTED = regex.compile(rf"(?m)(?:^{_ATTRIBUTION}\s{{1,6}}?)?(?:^ {{0,3}}>.*\n?)+")
_SIGNATURE = regex.compile(
    r"(?m)^(?:-- \n|--\n(?=(?:.{0,80}\n){1,8}\s*\Z)|Sent from my [^\n]{1,30}$)"
)


def parse(content: bytes, encoding: str) -> Content:
    message = email.message_from_bytes(
        content.removeprefix(b"\xef\xbb\xbf"), policy=email.policy.default
    )
    if not any(name in message for name in _HEADERS):
        raise BadRecord("is not a mail, because it has no headers")
    if message.get_content_type() in _ENCRYPTED:
        raise BadRecord(_IS_ENCRYPTED)
    attached: list[MIMEPart] = []
    return Content(_blocks(message, encoding, attached), _caveat(attached))


def _blocks(part: MIMEPart, encoding: str, attached: list[MIMEPart]) -> list[Block]:
    """Of two forms of the text, the plain one is read, unless it is empty."""
    kind = part.get_content_type()
    if kind.startswith("multipart/") and part.is_multipart():
        inner = (_blocks(each, encoding, attached) for each in part.iter_parts())
        if kind == "multipart/alternative":
            return next(filter(None, list(inner)), [])
        return list(chain.from_iterable(inner))
    if kind.startswith("multipart/"):
        raise BadRecord("is damaged: its parts cannot be found")
    if kind in ("text/plain", "text/html") and not part.is_attachment():
        return (_plain if kind == "text/plain" else _html)(_text(part, encoding))
    if not kind.endswith("signature") and (part.is_attachment() or not kind.startswith("image/")):
        attached.append(part)
    return []


def _text(body: MIMEPart, encoding: str) -> str:
    content = body.get_payload(decode=True)
    assert isinstance(content, bytes)
    text = web.decoded(content, body.get_content_charset(), encoding).replace("\r\n", "\n")
    if text.lstrip().startswith("-----BEGIN PGP MESSAGE"):
        raise BadRecord(_IS_ENCRYPTED)
    if str(body.get_param("format")).lower() == "flowed":  # A space at a line's end continues it.
        space = "" if str(body.get_param("delsp")).lower() == "yes" else " "
        text = regex.sub(r"(?m)(?<!^--) \n(?![>\n]) ?", space, text)
    return text


def _plain(text: str) -> list[Block]:
    left_out = [Block(each, REPLIES) for each in _QUOTED.findall(text)]
    text = _QUOTED.sub("\n", text)
    for start, kind in (_EARLIER_LINE, REPLIES), (_SIGNATURE, SIGNATURES):
        if match := start.search(text):
            left_out.append(Block(text[match.start() :], kind))
            text = text[: match.start()]
    return [each for each in (*plain.blocks_of(text), *left_out) if each.text]


def _html(page: str) -> list[Block]:
    found, is_earlier = web.blocks_of(page), False
    for number, each in enumerate(found):
        following = found[number + 1 : number + 2]
        start = "\n".join(block.text[:400] for block in (each, *following))
        is_earlier |= not each.kind and bool(_EARLIER_BLOCK.match(start))
        is_attribution = any(block.kind in (QUOTATIONS, REPLIES) for block in following)
        is_attribution &= bool(regex.fullmatch(_ATTRIBUTION, each.text))
        if is_earlier or is_attribution or each.kind == QUOTATIONS:
            each.kind = REPLIES
    return found


def _caveat(attached: list[MIMEPart]) -> str | None:
    names = [each.get_filename() or each.get_content_type() for each in attached]
    listed = "".join(filter(str.isprintable, ", ".join(names)))[:200]
    return f"has attachments that were not read ({listed})" if names else None
