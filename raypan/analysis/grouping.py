"""Which of these texts share an author? Nobody says how many authors there are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from raypan.analysis import cleanup
from raypan.analysis.clustering import Merge, clustered
from raypan.analysis.collection import EmbeddedTexts
from raypan.analysis.display import counted
from raypan.analysis.kinds import LanguageProfile
from raypan.analysis.provenance import Provenance
from raypan.analysis.remarks import Remark, said_once
from raypan.core import guards
from raypan.core.predictor import Predictor
from raypan.core.scores import sigmoid
from raypan.utils.errors import UserError
from raypan.utils.hashing import key_of

MOST_TEXTS = 2000

_PROBES = 15  # Texts that the others' language is checked against.
_FEW_TEXTS = 20
_TOO_FEW = "Undecided: fewer than two different texts can be judged."


@dataclass(frozen=True)
class Point:
    id: str
    x: float
    y: float


@dataclass(frozen=True)
class Grouping:
    """The answer of `group`."""

    groups: list[list[str]]  # The largest first. Every text is in one.
    probabilities: list[float | None]  # That two texts of a group share an author. None for one.
    unjudged: dict[str, str]  # Why each of these texts could not be judged, and so stands alone.
    summary: str
    warnings: Sequence[str]
    points: Sequence[Point] = ()  # The map. Identical texts have one point.
    merges: Sequence[Merge] = ()
    provenance: Provenance | None = field(default=None, compare=False)


def group(predictor: Predictor, texts: Mapping[str, str]) -> Grouping:
    check(predictor, len(texts))
    texts, remarks = cleanup.repaired(predictor.model, texts)
    copies: dict[str, list[str]] = {}
    for name in sorted(texts, key=lambda name: (key_of(texts[name]), name)):
        copies.setdefault(texts[name], []).append(name)
    given, names = list(copies), list(copies.values())
    rest = cleanup.without_shared(given, range(len(given)))
    collection = EmbeddedTexts(predictor, rest, len(rest))
    faults = _faults(collection, given, rest)
    rows = np.flatnonzero([not fault for fault in faults])
    unjudged = {
        name: fault for own, fault in zip(names, faults, strict=True) for name in own if fault
    }
    unjudged = {name: unjudged[name] for name in texts if name in unjudged}

    for row in rows.tolist():
        remarks += cleanup.left_out(names[row][0], given[row], rest[row], "the others")
        remarks += [Remark(name, "is a copy of another text") for name in names[row][1:]]
    remarks += [Remark(name, f"{fault}, so it stands alone") for name, fault in unjudged.items()]
    if predictor.metadata.adaptation:
        misfits = ((names[row][0], collection.seen[row].remark) for row in rows.tolist())
        remarks += [Remark(name, words) for name, words in misfits if words]
    remarks += [Remark(None, each) for each in _model_warnings(predictor, collection, len(rows))]
    found: list[tuple[list[str], float | None]] = [([name], None) for name in unjudged]
    points, merges = [], list[Merge]()
    if len(rows) > 1:
        similarities = collection.similarities(rows)
        odds = log_ratios(collection, rows)
        labels, merges = clustered(odds)
        for own in (np.flatnonzero(labels == label) for label in np.unique(labels)):
            among = odds[np.ix_(own, own)][np.triu_indices(len(own), 1)]
            members = [name for row in rows[own] for name in names[row]]
            found.append((members, float(sigmoid(among.mean())) if len(among) else None))
        places = zip(rows, _map(similarities).tolist(), strict=True)
        points = [Point(names[row][0], *place) for row, place in places]
    else:
        found += [(names[row], None) for row in rows]

    order = {name: place for place, name in enumerate(texts)}
    found = [(sorted(members, key=order.__getitem__), value) for members, value in found]
    found.sort(key=lambda each: (each[0][0] in unjudged, -len(each[0]), order[each[0][0]]))
    groups, values = [members for members, _ in found], [value for _, value in found]
    summary = _summary(groups, len(unjudged)) if points else _TOO_FEW
    return Grouping(groups, values, unjudged, summary, said_once(remarks), points, merges)


def check(predictor: Predictor, count: int) -> None:
    if predictor.task.name != "verification":
        raise UserError("this model finds style changes, and cannot group texts. Use segment")
    if not predictor.model.embedder():
        raise UserError(
            f"a {predictor.model.settings.name} model reads two texts together, and only one that"
            " embeds each text alone can group them. Leave out -m to use the default"
        )
    if not 2 <= count <= MOST_TEXTS:
        raise UserError(f"grouping takes from 2 to {MOST_TEXTS:,} texts, not {count:,}")


def log_ratios(collection: EmbeddedTexts, rows: np.ndarray) -> np.ndarray:
    """Returns the log likelihood ratio of each two of these texts, as a matrix.

    A reference may lack a subject that many of the texts share, and then they all look alike. So
    enough texts are also judged against each other, and the two ratios are averaged.
    """
    pairs, found = np.triu_indices(len(rows), 1), np.zeros((len(rows), len(rows)))
    found[pairs] = collection.log_ratios(rows[np.column_stack(pairs)])
    has_reference = collection.predictor.metadata.adaptation and not collection.is_own_reference
    if has_reference and len(rows) >= _FEW_TEXTS and (other := collection.among_themselves(rows)):
        found[pairs] = (found[pairs] + other.log_ratios(np.column_stack(pairs))) / 2
    return found + found.T


def _faults(
    collection: EmbeddedTexts, given: Sequence[str], rest: Sequence[str]
) -> list[str | None]:
    faults, kinds = list(collection.faults), list(map(LanguageProfile.of, rest))
    probes = [kind for kind, fault in zip(kinds, faults, strict=True) if not fault][:_PROBES]
    for row, kind in enumerate(kinds):
        if faults[row] and 2 * len(rest[row]) < len(given[row]):
            faults[row] = cleanup.too_much_shared("the others")
        elif not faults[row]:
            others = [each for each in probes if each is not kind]
            found = list(
                filter(None, (kind.mismatch(each, "most of the texts") for each in others))
            )
            faults[row] = found[0] if 2 * len(found) > len(others) else None
    return faults


def _model_warnings(predictor: Predictor, collection: EmbeddedTexts, count: int) -> list[str]:
    found = collection.warnings()
    if 1 < count < _FEW_TEXTS and not predictor.metadata.adaptation:
        found.append(f"so few texts hardly show how much authors differ. {guards.ADVICE}")
    return found


def _map(similarities: np.ndarray) -> np.ndarray:
    """Two coordinates for each text, which put it near the texts that it is most like."""
    from sklearn.manifold import TSNE

    values, vectors = np.linalg.eigh(similarities)
    places = vectors[:, :-3:-1] * np.sqrt(values[:-3:-1].clip(0))  # The principal components.
    if len(places) >= _FEW_TEXTS:
        start, neighbours = places * 1e-4 / places.std(), min(len(places) / 4, 15)
        tsne = TSNE(metric="precomputed", init=start, perplexity=neighbours, random_state=0)
        places = tsne.fit_transform((1 - similarities).clip(0))
    return np.asarray(places / (np.abs(places).max() or 1), float).round(4)


def _summary(groups: Sequence[Sequence[str]], unjudged: int) -> str:
    groups = groups[: len(groups) - unjudged]
    texts, alone = counted(sum(map(len, groups)), "text"), sum(len(each) == 1 for each in groups)
    rest = f", and {unjudged:,} more cannot be judged" * bool(unjudged)
    if len(groups) == 1:
        return f"The {texts} look like one author's{rest}."
    if alone == len(groups):
        return f"No two of the {texts} look like one author's{rest}."
    singles = f", {alone:,} of them with a single text" * bool(alone)
    return f"The {texts} fall into {len(groups):,} groups by style{singles}{rest}."
