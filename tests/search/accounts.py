"""Tables of made-up accounts. Writer n has the known account kn and the new account nn."""

from functools import cache

from tests import corpora

prose = cache(corpora.prose)


def rows(prefix, writers, pieces=(0, 1), words=130):
    return [
        {"id": f"{prefix}{w}-{n}", "author": f"{prefix}{w}", "text": prose(w, n, words)}
        for w in writers
        for n in pieces
    ]


def known(writers=range(30)):
    return rows("k", writers)


def new(writers=range(20, 36)):
    return rows("n", writers, (2, 3))


def firsts(matches):
    return {row["id"]: row for row in matches if row["rank"] == 1}
