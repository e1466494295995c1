"""Plots as inline SVG. They hold no user text, so they need no escaping."""

import io
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Concatenate, ParamSpec

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from raypan.core.scores import NO_ANSWER

P = ParamSpec("P")

SYSTEMS = ("#2563eb", "#c026d3")
NO, YES, GREY = "#0f766e", "#c2410c", "#94a3b8"

_STYLE = {
    "axes.edgecolor": GREY,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "legend.handlelength": 1,
    "svg.fonttype": "none",
    "svg.hashsalt": "raypan",
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_MOST_POINTS = 400
_INCHES = 3.2, 3.0


def _plot(draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, Markup]:
    """Turn a function that draws on some axes into one that returns SVG."""

    @wraps(draw)
    def svg(*arguments: P.args, **options: P.kwargs) -> Markup:
        with matplotlib.style.context(["default", _STYLE]):
            figure, out = Figure(_INCHES, layout="constrained"), io.StringIO()
            draw(figure.subplots(), *arguments, **options)
            figure.savefig(out, format="svg", metadata=_NO_METADATA)
        return Markup(out.getvalue()[out.getvalue().index("<svg") :])

    return svg


def roc_points(labels: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return false and true positive rates. Ties make one step, and a long curve is thinned."""
    ranks = np.unique(-values, return_inverse=True)[1]
    no, yes = (np.r_[0, np.bincount(ranks, labels == label).cumsum()] for label in (0, 1))
    along = no / no[-1] + yes / yes[-1]
    kept = np.unique(along.searchsorted(np.linspace(0, 2, _MOST_POINTS)).clip(max=len(no) - 1))
    return no[kept] / no[-1], yes[kept] / yes[-1]


def log_roc_points(labels: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return false alarm rates on a log scale, and the true positive rate at each."""
    no, yes = (np.sort(values[labels == label]) for label in (0, 1))
    alarms = np.unique(np.geomspace(1, len(no), _MOST_POINTS).round().astype(int))
    highest_passed = np.r_[no[::-1], -np.inf][alarms]
    return alarms / len(no), 1 - yes.searchsorted(highest_passed, "right") / len(yes)


def tippett_points(log10_lr: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Return the share of the ratios that are at least each point of the grid."""
    return np.asarray(1 - np.sort(log10_lr).searchsorted(grid) / len(log10_lr))


def reliability_points(labels: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each calibration bin's mean probability, share of yes and count."""
    bins = np.minimum(values * 10, 9).astype(int)
    counts = np.bincount(bins)
    said, seen = (np.bincount(bins, each)[counts > 0] for each in (values, labels))
    counts = counts[counts > 0]
    return said / counts, seen / counts, counts


@_plot
def roc(axes: Axes, labels: np.ndarray, systems: Sequence[np.ndarray]) -> None:
    _unit_square(axes, "False positive rate", "True positive rate")
    for values, colour in zip(systems, SYSTEMS, strict=False):
        axes.plot(*roc_points(labels, values), color=colour, clip_on=False)


@_plot
def log_roc(axes: Axes, labels: np.ndarray, systems: Sequence[np.ndarray]) -> None:
    for values, colour in zip(systems, SYSTEMS, strict=False):
        axes.step(*log_roc_points(labels, values), where="post", color=colour, clip_on=False)
    chance = np.geomspace(min(1 / (labels == 0).sum(), 0.1), 1)
    axes.plot(chance, chance, color=GREY, linestyle="--", linewidth=1)
    axes.set(xscale="log", xlim=(chance[0], 1), ylim=(0, 1))
    axes.set(xlabel="False alarm rate", ylabel="True positive rate")
    axes.xaxis.set_major_formatter(lambda rate, _: f"{100 * rate:g}%")
    axes.xaxis.set_minor_formatter("")


@_plot
def tippett(
    axes: Axes, labels: np.ndarray, systems: Sequence[np.ndarray], classes: Sequence[str]
) -> None:
    reach = np.clip(1.05 * max(np.abs(each).max() for each in systems), 1, 6)
    grid = np.linspace(-reach, reach, _MOST_POINTS)
    for ratios, colour in zip(systems, SYSTEMS, strict=False):
        for label, style in enumerate((":", "-")):
            name = classes[label] if colour == SYSTEMS[0] else None
            shares = tippett_points(ratios[labels == label], grid)
            axes.plot(grid, shares, style, color=colour, label=name, clip_on=False)
    axes.axvline(0, color=GREY, linestyle="--", linewidth=1)
    axes.set(xlabel="log10 likelihood ratio", ylabel="Share at or above", ylim=(0, 1))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, columnspacing=0.8)


@_plot
def reliability(axes: Axes, labels: np.ndarray, systems: Sequence[np.ndarray], yes: str) -> None:
    _unit_square(axes, "Probability given", f"Share of {yes}")
    for values, colour in zip(systems, SYSTEMS, strict=False):
        said, seen, counts = reliability_points(labels, values)
        axes.plot(said, seen, color=colour, linewidth=1, clip_on=False)
        axes.scatter(said, seen, 6 + 200 * counts / len(labels), colour, clip_on=False)


@_plot
def by_class(axes: Axes, labels: np.ndarray, values: np.ndarray, classes: Sequence[str]) -> None:
    edges = np.linspace(-0.05, 1.05, 12)  # This puts the non-answer 0.5 in mid-bin.
    groups = [values[labels == label] for label in (0, 1)]
    axes.hist(groups, edges.tolist(), color=[NO, YES], label=list(classes))
    axes.set(xlabel="Score", ylabel="Count", xticks=[0, 0.25, NO_ANSWER, 0.75, 1])
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, columnspacing=0.8)


def _unit_square(axes: Axes, across: str, up: str) -> None:
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    axes.set(xlabel=across, ylabel=up, xlim=(0, 1), ylim=(0, 1))
