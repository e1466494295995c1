"""Which of these texts share an author? Nobody says how many authors there are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from raypan.analysis import cleanup
from raypan.analysis.clustering import Merge, by_likeness, clustered
from raypan.analysis.embedded_texts import EmbeddedTexts
from raypan.analysis.provenance import Propositions, Provenance
from raypan.analysis.questions import LoadedModel, Question
from raypan.core import catalog
from raypan.core.predictor import Predictor
from raypan.core.scores import sigmoid
from raypan.text.languages import LanguageProfile
from raypan.utils.errors import UserError
from raypan.utils.hashing import key_of
from raypan.utils.notices import AnswerCode, Notice, TextCode, counted, said_once

MOST_TEXTS = 2000

_PROBES = 15  # Texts that the others' language is checked against.
_FEW_TEXTS = 20
_TOO_FEW = "Undecided: fewer than two different texts can be judged."
_ONLY_ALIKE = (
    "Undecided: these groups only show which texts the encoder finds alike. They may share a"
    " subject, and not an author."
)


@dataclass(frozen=True)
class Point:
    """A text's place on the map."""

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


def ask(question: Question, model: LoadedModel, texts: Mapping[str, str]) -> Grouping:
    """Answer as `group` does, with the question's record."""
    claims = ["One person wrote both texts of a given pair.", "Two people wrote them."]
    basis = (
        "Each probability assumes even odds beforehand. The more texts there are, the more"
        " evidence it takes to form a group."
    )
    return question.recorded(
        group(model.predictor, texts), Propositions(claims, 0.5, basis, None), model
    )


def group(predictor: Predictor, texts: Mapping[str, str]) -> Grouping:
    """Sort texts, given by their ids, into groups that each look like one author's."""
    check(predictor, len(texts))
    texts, notices = cleanup.repaired(predictor.model, texts)
    copies: dict[str, list[str]] = {}
    for name in sorted(texts, key=lambda name: (key_of(texts[name]), name)):
        copies.setdefault(texts[name], []).append(name)
    given, names = list(copies), list(copies.values())
    rest = cleanup.without_shared(given, range(len(given)))
    embedded = EmbeddedTexts(predictor, rest, len(rest))
    refusals = _refusals(embedded, given, rest)
    rows = np.flatnonzero([not refusal for refusal in refusals])
    refused = {
        name: each for own, each in zip(names, refusals, strict=True) for name in own if each
    }
    unjudged = {name: refused[name].words for name in texts if name in refused}

    for row in rows.tolist():
        notices += cleanup.left_out(names[row][0], given[row], rest[row], "the others")
        notices += [TextCode.COPY().about(name) for name in names[row][1:]]
    notices += [TextCode.STANDS_ALONE(cause=refused[name]).about(name) for name in unjudged]
    notices += embedded.misfits({row: names[row][0] for row in rows.tolist()})
    notices += embedded.warnings
    if 1 < len(rows) < _FEW_TEXTS and not predictor.metadata.adaptation:
        notices.append(AnswerCode.FEW_TEXTS())
    found: list[tuple[list[str], float | None]] = [([name], None) for name in unjudged]
    points, merges = [], list[Merge]()
    if len(rows) > 1:
        similarities = embedded.similarities(rows)
        odds = log_ratios(embedded, rows)
        labels, merges = clustered(odds)
        if embedded.predictor.only_ranks:
            labels = by_likeness(odds, similarities)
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
    if points and embedded.predictor.only_ranks:
        summary = _ONLY_ALIKE
    return Grouping(groups, values, unjudged, summary, said_once(notices), points, merges)


def check(predictor: Predictor, count: int) -> None:
    """Refuse a model that cannot group texts, or too few or too many texts."""
    catalog.check_task(predictor.task.name, "verification", advice="Use segment")
    if not predictor.model.embedder():
        raise UserError(
            f"a {predictor.model.settings.name} model reads two texts together, and only one that"
            " embeds each text alone can group them. Leave out -m to use the default"
        )
    if not 2 <= count <= MOST_TEXTS:
        raise UserError(f"grouping takes from 2 to {MOST_TEXTS:,} texts, not {count:,}")


def log_ratios(embedded: EmbeddedTexts, rows: np.ndarray) -> np.ndarray:
    """Return the log likelihood ratio of each two of these texts, as a matrix.

    A reference may lack a subject that many of the texts share, and then they all look alike. So
    enough texts are also judged against each other, and the two ratios are averaged.
    """
    pairs, found = np.triu_indices(len(rows), 1), np.zeros((len(rows), len(rows)))
    found[pairs] = embedded.log_ratios(rows[np.column_stack(pairs)])
    is_twice_judged = embedded.has_users_reference and len(rows) >= _FEW_TEXTS
    if is_twice_judged and (other := embedded.among_themselves(rows)):
        found[pairs] = (found[pairs] + other.log_ratios(np.column_stack(pairs))) / 2
    return found + found.T


def _refusals(
    embedded: EmbeddedTexts, given: Sequence[str], rest: Sequence[str]
) -> list[Notice | None]:
    refusals, languages = list(embedded.refusals), list(map(LanguageProfile.of, rest))
    probes = [each for row, each in enumerate(languages) if not refusals[row]][:_PROBES]
    for row, language in enumerate(languages):
        if refusals[row] and 2 * len(rest[row]) < len(given[row]):
            refusals[row] = TextCode.TOO_MUCH_SHARED(other="the others")
        elif not refusals[row]:
            others = [each for each in probes if each is not language]
            mismatches = (language.mismatch(each, "most of the texts") for each in others)
            found = list(filter(None, mismatches))
            refusals[row] = found[0] if 2 * len(found) > len(others) else None
    return refusals


def _map(similarities: np.ndarray) -> np.ndarray:
    """Return two coordinates for each text, which put it near the texts that it is most like."""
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
    rest = f", and {unjudged:,} more cannot be judged" if unjudged else ""
    if len(groups) == 1:
        return f"The {texts} look like one author's{rest}."
    if alone == len(groups):
        return f"No two of the {texts} look like one author's{rest}."
    singles = f", {alone:,} of them with a single text" if alone else ""
    return f"The {texts} fall into {len(groups):,} groups by style{singles}{rest}."
