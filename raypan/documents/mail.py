"""Mail saved as .eml or in an .mbox: what its sender wrote, without the mail that it answers."""

import email
import email.policy
from collections.abc import Iterator
from email.message import EmailMessage, MIMEPart
from email.parser import BytesHeaderParser
from email.utils import getaddresses, parseaddr
from itertools import chain

import regex
from lxml.etree import _Element as Element

from raypan.documents import charsets, replies, web
from raypan.documents.blocks import QUOTATIONS, REPLIES, SIGNATURES, Content, TextBlock
from raypan.documents.markup import Role
from raypan.utils.errors import BadRecord
from raypan.utils.notices import DocumentCode

_HEADERS = ("from", "to", "subject", "date", "content-type")
_IS_ENCRYPTED = "is encrypted. Save its text from your mail program"
_SEPARATOR = regex.compile(rb"(?m)^(?:\xef\xbb\xbf)?From (?:.*\d:\d\d.*|\S*)\r?\n(?=[!-9;-~]+:)")
_PREFIXES = regex.compile(r"^(?:\s*(?:\w{1,8} ?[:\uff1a]|\[[^\]]*\]))*\s*")
_CLEARSIGNED = regex.compile(r"(?s)-----BEGIN PGP SIGNED.*?\n\n(.*?)\n-----BEGIN PGP S.*E-----")
_FLOWED = regex.compile(r"(?m) \n(?<=^(?!>|-- $).*\n)(?![>\n]|-- $) ?")


def parse(content: bytes, encoding: str) -> Content:
    """Read one message. A signature by S/MIME or PGP is set aside, and not checked."""
    if _SEPARATOR.match(content) and _SEPARATOR.search(content, 1):
        raise BadRecord("is a mailbox of several messages. End its name in .mbox")
    message = _message(content.removeprefix(b"\xef\xbb\xbf"))
    if not any(name in message for name in _HEADERS):
        raise BadRecord("is not a mail, because it has no headers")
    recipients = getaddresses([str(message.get(each, "")) for each in ("to", "cc")])
    subject = " ".join(_PREFIXES.sub("", str(message.get("subject", ""))).split())
    envelope = replies.Envelope(subject, _sender(message), [n for n, _ in recipients if n])
    attached: list[str] = []
    found = _blocks(message, encoding, envelope, attached)
    names = "".join(filter(str.isprintable, ", ".join(attached)))[:200]
    return Content(found, [DocumentCode.ATTACHMENTS(names=names)] if attached else [])


def split(mailbox: bytes) -> Iterator[tuple[str, str, bytes]]:
    """Yield each message's id, sender and bytes. Prose may begin a line with "From " too."""
    before, *messages = _SEPARATOR.split(mailbox)
    if before.strip() or not messages:
        raise BadRecord('is not a mailbox, which begins with "From " and a message\'s headers')
    for each in messages:
        headers = BytesHeaderParser().parsebytes(each)
        id_ = str(headers.get("message-id", "")).strip().strip("<>")
        yield id_, _sender(headers), regex.sub(rb"(?m)^>(?=>*From )", b"", each)


def _message(content: bytes) -> EmailMessage:
    return email.message_from_bytes(content, policy=email.policy.default)


def _sender(message: email.message.Message) -> str:
    """A mailing list may spell an address out, or put its own in the sender's place."""
    given = str(message.get("x-original-from") or message.get("from", ""))
    name, address = parseaddr(regex.sub(r"^(\S+) at (\S+\.)", r"\1@\2", given))
    return (name.partition(" via ")[0] if " via " in name else address or name).lower()


def _blocks(
    part: MIMEPart, encoding: str, envelope: replies.Envelope, attached: list[str]
) -> list[TextBlock]:
    """Of two forms of the text, the plain one is read, unless it is empty."""
    kind = part.get_content_type()
    if kind == "multipart/encrypted":
        raise BadRecord(_IS_ENCRYPTED)
    if kind.endswith("pkcs7-mime"):
        return _blocks(_signed(part), encoding, envelope, attached)
    if kind.startswith("multipart/"):
        if not part.is_multipart():
            raise BadRecord("is damaged: its parts cannot be found")
        inner = [_blocks(each, encoding, envelope, attached) for each in part.iter_parts()]
        return next(filter(None, inner), []) if kind.endswith("alternative") else [*chain(*inner)]
    if kind in ("text/plain", "text/html") and not part.is_attachment():
        text, reader = _text(part, encoding), _Reader()
        if kind == "text/html":
            reader.walk(web.tree(text))
            text = "\n\n".join(reader.parts)
        return replies.blocks_of(text, envelope) + reader.blocks
    if not kind.endswith("signature") and (part.is_attachment() or not kind.startswith("image/")):
        attached.append(part.get_filename() or kind)
    return []


def _signed(part: MIMEPart) -> MIMEPart:
    from asn1crypto import cms

    if str(part.get_param("smime-type")).lower().endswith("enveloped-data"):
        raise BadRecord(_IS_ENCRYPTED)
    wrapped = cms.ContentInfo.load(part.get_payload(decode=True))
    if wrapped["content_type"].native != "signed_data":
        raise BadRecord(_IS_ENCRYPTED)
    return _message(wrapped["content"]["encap_content_info"]["content"].native)


def _text(body: MIMEPart, encoding: str) -> str:
    content = body.get_payload(decode=True)
    assert isinstance(content, bytes)
    text = charsets.decoded(content, body.get_content_charset(), encoding).replace("\r\n", "\n")
    if text.lstrip().startswith("-----BEGIN PGP MESSAGE"):
        raise BadRecord(_IS_ENCRYPTED)
    text = _CLEARSIGNED.sub(lambda match: regex.sub("(?m)^- ", "", match[1]), text)
    if str(body.get_param("format")).lower() == "flowed":
        text = _FLOWED.sub("" if str(body.get_param("delsp")).lower() == "yes" else " ", text)
        text = regex.sub(r"(?m)^ (?=>)", "\u200b", text)  # The space says that it is no quotation.
    return regex.sub(r"(?m)^>(?=From .*\n(?!>))(?<!^>.*\n>)", "", text)  # As servers escape it.


class _Reader(web.Reader):
    """Writes a page as plain mail would be. Gmail indents the sender's text as a quotation."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []

    def role(self, element: Element) -> Role:
        role, names = super().role(element), element.get("class", "").split()
        if element.tag == "hr":
            return role._replace(text=replies.RULE)
        if {"gmail_signature", "moz-signature"}.intersection(names):
            return role._replace(kind=SIGNATURES)
        is_quoted = {"gmail_quote", "yahoo_quoted"}.intersection(names)
        if "gmail_attr" in names or (is_quoted and element.find("blockquote") is None):
            return role._replace(kind=REPLIES)
        is_indented = regex.search(r"40px; ?border: ?none", element.get("style", ""))
        return role._replace(kind=None) if is_indented else role

    def end(self, role: Role, element: Element | None = None) -> None:
        if role.kind not in (None, QUOTATIONS, REPLIES):
            super().end(role)
        elif text := self.take().strip():
            self.parts.append(regex.sub("(?m)^", ">", text) if role.kind else text)
