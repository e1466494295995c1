"""A sender's own words, in any language and charset, and mailboxes."""

import textwrap

import pytest
from asn1crypto import cms

from raypan import documents
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord
from raypan.utils.notices import DocumentCode
from tests import trees
from tests.documents.writers import QUOTATION, essay, mail

ONE, TWO = essay(count=2)


def raw(body, kind="text/plain; charset=utf-8", sender="Ann <ann@example.org>", more=""):
    start = f"From: {sender}\nTo: Bo Birch <bo@example.org>\nSubject: SV: Houses\n{more}"
    return f"{start}Content-Type: {kind}\n\n".encode() + (
        body.encode() if isinstance(body, str) else body
    )


@pytest.mark.parametrize(
    "start",
    [
        f"{'_' * 32}\nLähettäjä: B\nLähetetty: 4. toukokuuta 2020 9.00\nVastaanottaja: A\n\n",
        "Kimden: Bo Birch\nGönderildi: 4.05.2020 09:00\nKime: Ann\n\n",
        "Da: B <b@example.org>\n\nData: 4 maggio 2020 09:00\n\nA: Ann\n\n",
        "*De :* B <b@example.org>\n*Envoyé :* lundi 4 mai 2020 09:00\n\n",
        "发件人\uff1aB\n发送时间\uff1a2020年5月4日 9:00\n主题\uff1aHouses\n\n",
        "-----Oprindelig meddelelse-----\nFra: B\nSendt: 4. maj 2020 09:00\n\n",
        "Feladó: B\nCímzett: a@example.org;\n c@example.org\nIdő: 5/4/20 9:00\nTárgy: Houses\n",
        "ma 4. toukok. 2020 klo 9.00 B (b@example.org) kirjoitti:\n\n",
        "Den 4 maj 2020 kl. 09:00 skrev B <\nb@example.org>:\n\n> ",
    ],
)
@pytest.mark.parametrize("is_page", [False, True])
def test_earlier_mail_is_found_by_its_shape(start, is_page, read):
    own = f"{ONE}\n\nHe said: no more."
    text = f"{own}\n\n{start}{QUOTATION}"
    page = text.replace("<", "&lt;").replace("\n\n", "<p>").replace("\n", "<br>")
    assert read("eml", raw(page, "text/html") if is_page else raw(text)).text == own


@pytest.mark.parametrize(
    "lines",
    [
        "From: the station\nTo: the hotel\nDate: 4 May 2020 9:00",
        "From: Oslo\nSent: Monday",
        "From: Ann <ann@example.org>\nTo: all staff\nDate: 4 May 2020 9:00",
        "Contact: cy@example.org\nPhone: 555 0100\nRoom: 4",
        "Meet me on 4 May 2020 at 9:00, or write to cy@example.org, and bring these:",
        "He wrote:\n\n    So far as I can see, there is no\n    harm in it at all.",
    ],
)
def test_lines_that_only_look_like_earlier_mail_are_kept(lines, read):
    found = read("eml", raw(text := f"{ONE}\n\n{lines}\n\n{TWO}"))
    assert (found.text.split(), found.notice) == (text.split(), None)


def test_an_answer_below_a_quotation_keeps_the_line_that_leads_to_it(read):
    found = read("eml", raw(f"{ONE}\nYou asked:\n> Why?\n{TWO}\n\n>From here on, no more.\n"))
    assert found.text.split() == f"{ONE} You asked: {TWO} From here on, no more.".split()


def test_answers_below_a_header_or_a_phones_line_are_kept(read):
    header = "-----Original Message-----\nFrom: B\nSent: 4 May 2020 9:00\n\n> Why?"
    assert read("eml", raw(f"{header}\n{ONE}\n\nSent from my phone")).text == ONE
    assert read("eml", raw(f"Sent from my phone\n\n> Why?\n{ONE}")).text.endswith(ONE)


def test_flowed_lines_join_only_their_own_kind(read):
    own = " \n".join(textwrap.wrap(ONE, break_on_hyphens=False))
    text = f"> Why, and \n> how? \n{own}\n\n >5 were there. \n> So?\n\n-- \nAnn"
    assert read("eml", raw(text, "text/plain; format=flowed")).text == f"{ONE}\n\n>5 were there."
    cut = raw("Some wo \nrds.", "text/plain; format=flowed; delsp=yes")
    assert read("eml", cut).text == "Some words."


def test_answers_inside_gmails_quotation_are_kept(read):
    page = f"""<div class=gmail_quote><div class=gmail_attr>B skrev:</div><blockquote>{QUOTATION}
    </blockquote><div>{ONE}</div></div><blockquote style="margin:0 0 0 40px;border:none">{TWO}"""
    assert read("eml", mail(page, "html").as_bytes()).text == f"{ONE}\n\n{TWO}"


@pytest.mark.parametrize(
    ("label", "content", "text"),
    [
        ("gb2312", "镕𠀀".encode("gb18030"), "镕𠀀"),
        ("ks_c_5601-1987", "똠방".encode("cp949"), "똠방"),
        ("shift_jis", "①髙".encode("cp932"), "①髙"),
        ("iso-2022-jp", b"\x1b$B-!|bKL\x1b(I1\x1b(B", "①髙北ｱ"),
        ("euc-jp", b"\xad\xa1\xcb\xcc", "①北"),
        ("iso-8859-8-i", "שלום".encode("iso8859-8"), "שלום"),
        ("windows-874", "ไทย".encode("cp874"), "ไทย"),
        ("utf-7", "café".encode("utf-7"), "café"),
        ("us-ascii", "café".encode(), "café"),
        ("us-ascii", b"\x93a\x94", "“a”"),
        ("x-unknown", "café".encode(), "café"),
    ],
)
def test_a_charset_is_read_as_mail_programs_read_it(label, content, text, read):
    assert read("eml", raw(content, f"text/plain; charset={label}")).text == text


def test_a_few_broken_bytes_are_named_and_a_wrong_charset_is_refused(read):
    assert read("eml", raw("é ".encode() * 99 + b"\xff")).caveat.code is DocumentCode.UNKNOWN
    with pytest.raises(BadRecord, match="--encoding"):
        read("eml", raw(b"caf\xe9"))
    assert read("eml", raw(b"caf\xe9"), "cp1252").text == "café"


def test_signed_mail_is_read(read):
    inner = {"content_type": "data", "content": f"Content-Type: text/plain\n\n{ONE}".encode()}
    data = {"version": "v1", "digest_algorithms": [], "signer_infos": []}
    signed = {"content_type": "signed_data", "content": data | {"encap_content_info": inner}}
    message = mail("")
    message.set_content(cms.ContentInfo(signed).dump(), "application", "pkcs7-mime")
    assert read("eml", message.as_bytes()).text == ONE
    armour = "-----BEGIN PGP SIGNATURE-----\n\niQEz\n-----END PGP SIGNATURE-----\n"
    clear = f"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n{ONE}\n\n- - So.\n{armour}"
    assert read("eml", raw(clear)).text == f"{ONE}\n\n- So."
    with pytest.raises(BadRecord, match="is encrypted"):
        read("eml", raw("", "application/pkcs7-mime; smime-type=enveloped-data"))


def mailbox(*messages):
    return b"".join(b"From - Mon May  4 09:00:00 2020\n%s\n\n" % each for each in messages)


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_mailbox_gives_each_message_with_its_sender(line_end, tmp_path):
    first = raw(f"{ONE}\n\nFrom 9:00 on.\n\n>From afar.", more="Message-ID: <a@b>\n")
    others = (
        raw("> Only this.", sender="bo at example.org (Bo)"),
        raw(TWO, sender='"Cy via Houses" <list@example.org>'),
    )
    content = mailbox(first, *others, first).replace(b"\n", line_end)
    found = list(documents.messages(Uri.of(trees.write(tmp_path / "a.mbox", content)), "utf-8"))
    assert [each.id for each in found] == ["a@b", "2", "3", "4"]
    assert [each.sender for each in found[:3]] == ["ann@example.org", "bo@example.org", "cy"]
    assert found[0].document.text == f"{ONE}\n\nFrom 9:00 on.\n\nFrom afar."
    assert [isinstance(each.document, BadRecord) for each in found] == [False, True, False, True]


def test_a_mailbox_is_one_text_only_if_it_has_one_sender(read):
    found = read("mbox", mailbox(raw(ONE), raw("> Only this."), raw(TWO)))
    assert (found.text, found.caveat.code) == (f"{ONE}\n\n{TWO}", DocumentCode.MESSAGES_NOT_READ)
    with pytest.raises(BadRecord, match="from 2 senders"):
        read("mbox", mailbox(raw(ONE), raw(TWO, sender="bo@example.org")))
    with pytest.raises(BadRecord, match="is a mailbox"):
        read("eml", mailbox(raw(ONE), raw(TWO)))
    with pytest.raises(BadRecord, match="is not a mailbox"):
        read("mbox", ONE)
