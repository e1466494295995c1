"""Sets essays in the pages of web sites and in replies. Templates write these, and no program."""

import textwrap
from email.message import EmailMessage
from itertools import product
from pathlib import Path

from benchmarks.accuracy.documents.essays import Essay, Markup
from benchmarks.accuracy.documents.programs import Saved

_MENU = "".join(f'<li><a href="/{n}">Section number {n}</a></li>' for n in range(40))
_SMALL_PRINT = "We use cookies to make this site work. By reading on, you agree to our terms."
# Each has the page, and the template of a comment.
_SITES = {
    "blog": (
        """<div id=page><div class=site-header><ul id=primary-menu>{menu}</ul></div>
        <div id=content><div class="post hentry category-comments"><div class=entry-content>
        {first}{second}</div></div><div class=related-posts>{teasers}</div>
        <div class=comments-area><ol class=commentlist>{comments}</ol></div></div>
        <div class=widget-area><p>{small}</p></div></div>""",
        '<li class="comment even"><a href="/u">Bo</a> says:<div class=comment-body><p>{}</div>',
    ),
    "news": (
        """<header><nav><ul>{menu}</ul></nav></header><main><article><div class=text>{first}</div>
        <div class=promo>{teasers}</div><div class=text>{second}</div></article>
        <section class=responses>{comments}</section></main><footer>{small}</footer>""",
        "<article class=response><b>Bo</b><p>{}</p></article>",
    ),
    "names that mean nothing": (
        """<div class=a1><ul>{menu}</ul></div><div class=b2><div class=c3>{first}{second}</div>
        <div class=d4>{teasers}</div></div><div class=e5><h3>12 comments</h3>{comments}</div>
        <div class=f6>{small} <a href="/terms">Terms</a></div>""",
        '<div class=g7><a href="/u">Bo</a><div class=h8>{}</div></div>',
    ),
    "tables": (
        """<table><tr><td width=150><ul>{menu}</ul><td>{first}{second}<td width=150>{teasers}
        <tr><td colspan=3><small>{small} <a href="/terms">Terms</a></small></table>""",
        "",
    ),
}
_REPLIES = {
    "marked": "Am 4. Mai 2020 um 09:00 schrieb Bo <bo@example.org>:\n{marked}",
    "marked, Finnish": "ma 4. toukok. 2020 klo 9.00 Bo (bo@example.org) kirjoitti:\n\n{marked}",
    "Outlook": "From: Bo\nSent: Monday, May 4, 2020 9:00 AM\nTo: Ann\nSubject: Houses\n\n{bare}",
    "Outlook, Czech": "Od: Bo <bo@example.org>\nOdesláno: 4. 5. 2020 9:00\nKomu: Ann\n\n{bare}",
    "Japanese": "差出人: Bo\n送信日時: 2020年5月4日 9:00\n宛先: Ann\n件名: Houses\n\n{bare}",
}
_OWN = Markup("{n} {}\n\n", "{}\n\n", "", "")


def in_sites(essays: list[Essay], work: Path) -> Saved:
    """Yield pages with menus, teasers and readers' comments."""
    for essay, (order, (name, (page, comment))) in product(essays, enumerate(_SITES.items())):
        first, heading, second = essay.html().partition("<h2>2 ")
        teasers = "".join(
            f'<div><h4><a href="/{n}">{each[:30]}</a></h4><p>{each[:110]}…</p></div>'
            for n, each in enumerate(essay.others[:3])
        )
        parts = {"menu": _MENU, "small": _SMALL_PRINT, "first": first, "second": heading + second}
        comments = "".join(map(comment.format, essay.others))
        text = page.format(teasers=teasers, comments=comments, **parts)
        file = work / f"site-{essay.name}-{order}.html"
        file.write_text(f"<!doctype html><html><meta charset=utf-8><body>{text}</body></html>")
        yield f".html, template, {name}", essay, file


def in_replies(essays: list[Essay], work: Path) -> Saved:
    """Yield answers to a mail, with that mail below them."""
    for essay, (order, reply) in product(essays, enumerate(_REPLIES.values())):
        bare = "\n\n".join(map(textwrap.fill, essay.others))
        earlier = reply.format(bare=bare, marked=textwrap.indent(bare, "> ", lambda _: True))
        message = EmailMessage()
        message["From"], message["Subject"] = "ann@example.org", "Re: Houses"
        message.set_content(essay.marked_up(_OWN) + earlier, cte="quoted-printable")
        (file := work / f"reply-{essay.name}-{order}.eml").write_bytes(message.as_bytes())
        yield ".eml, template, five kinds of reply", essay, file
