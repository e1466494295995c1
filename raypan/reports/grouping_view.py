"""How a grouping is shown: as text for the terminal, and as a page with a map and a dendrogram."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from raypan.analysis.grouping import Grouping
from raypan.core.scores import logit
from raypan.utils.errors import one_line
from raypan.utils.notices import counted, percent
from raypan.utils.rendering import render

_COLOURS = "#2563eb #c2410c #0f766e #c026d3 #a16207 #4d7c0f #be123c #0e7490 #6d28d9 #78350f".split()  # noqa: SIM905
_ALONE = "#64748b"
_CAUTION = "A group is not a person: one author's subjects may part, and like authors may join."
_EVEN = 0.5
_TICKS = 0.001, 0.01, 0.1, 0.9, 0.99, 0.999


@dataclass(frozen=True)
class _Group:
    """A group of two or more texts."""

    number: int
    ids: list[str]
    colour: str
    words: str


def grouping_text(result: Grouping) -> str:
    lines = [result.summary]
    for each in _several(result):
        lines += ["", f"Group {each.number}: {each.words}", *(f"  {id_}" for id_ in each.ids)]
    for title, ids in ("On their own", _alone(result)), ("Not judged", result.unjudged):
        if ids:
            lines += ["", f"{title}:", *(f"  {id_}" for id_ in ids)]
    if result.merges:
        lines += ["", _CAUTION]
    return "\n".join(map(one_line, lines))


def grouping_page(result: Grouping, name: str) -> str:
    groups = _several(result)
    group_of = {id_: each for each in groups for id_ in each.ids}
    colours = [group_of[p.id].colour if p.id in group_of else _ALONE for p in result.points]
    return render(
        "reports/grouping.html",
        result=result,
        name=name,
        caution=_CAUTION,
        groups=groups,
        group_of=group_of,
        alone=_alone(result),
        colours=colours,
        tree=_tree(result, group_of) if result.merges else None,
    )


def _several(result: Grouping) -> list[_Group]:
    found = []
    for number, (ids, value) in enumerate(zip(result.groups, result.probabilities, strict=True)):
        if ids[1:]:
            words = "all identical"
            if value:
                words = f"{percent(value)} likely that two of them share an author"
            colour = _COLOURS[number % len(_COLOURS)]
            found.append(_Group(number + 1, ids, colour, f"{counted(len(ids), 'text')}, {words}"))
    return found


def _alone(result: Grouping) -> list[str]:
    return [ids[0] for ids in result.groups if not ids[1:] and ids[0] not in result.unjudged]


def _tree(result: Grouping, group_of: dict[str, _Group]) -> dict[str, Any]:
    """The dendrogram: a row for each leaf, with the root at x = 0 and the leaves at 100."""
    count, merges = len(result.points), result.merges
    leaves, waiting = [], [2 * count - 2]
    while waiting:
        if (node := waiting.pop()) < count:
            leaves.append(node)
        else:
            waiting += merges[node - count].second, merges[node - count].first
    odds = logit(np.array([_EVEN, *(each.probability for each in merges)]))

    def across(probability: float) -> float:
        ends = odds.min() - 0.3, odds.max() + 0.3
        return round(float(np.interp(logit(np.array(probability)), ends, (0, 100))), 2)

    groups = [group_of.get(each.id) for each in result.points]
    nodes = {leaf: (100.0, row + 0.5, groups[leaf]) for row, leaf in enumerate(leaves)}
    paths = []
    for node, merge in enumerate(merges, count):
        (x1, y1, one), (x2, y2, other) = nodes[merge.first], nodes[merge.second]
        x, group = across(merge.probability), one if one is other else None
        nodes[node] = x, round((y1 + y2) / 2, 2), group
        paths.append((f"M{x1} {y1}H{x}V{y2}H{x2}", group.colour if group else _ALONE))
    cut, ticks = across(_EVEN), [(across(each), f"{100 * each:g}%") for each in _TICKS]
    ticks = [(x, label) for x, label in ticks if 4 < x < 96 and abs(x - cut) > 16]
    return {"leaves": leaves, "paths": paths, "cut": cut, "ticks": ticks}
