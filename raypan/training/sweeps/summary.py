"""A sweep's table: the mean and spread over seeds, for each row of the grid."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import mean, stdev
from typing import Any

from raypan.reports.tables import table
from raypan.training.sweeps.grid import Sweep

Row = dict[str, Any]
_SETS = ("validation", "test")


def rows(sweep: Sweep, results: Mapping[str, Mapping[str, Any]]) -> list[Row]:
    """Sum up the cells' results by row. A cell without one has failed; a collapsed one counts."""
    groups = defaultdict(list)
    for cell in sweep.cells:
        groups[cell.choices].append(cell)
    found = []
    for choices, cells in groups.items():
        measure = cells[0].measure
        done = [results[cell.name] for cell in cells if cell.name in results]
        statuses = Counter(results.get(cell.name, {}).get("status", "failed") for cell in cells)
        row: Row = {"choices": list(choices), "measure": measure, "runs": dict(statuses)}
        for name in _SETS:
            if parts := [each[name] for each in done if name in each]:
                values = [part["measures"][measure] for part in parts]
                row[name] = {
                    "mean": mean(values),
                    "spread": stdev(values) if len(values) > 1 else None,
                    "trivial": mean(part["baseline"][measure] for part in parts),
                }
        found.append(row | {"published": sweep.published.get(" / ".join(choices))})
    return found


def render(axes: Sequence[str], summary: Sequence[Row]) -> str:
    """Format the rows as a table for the terminal."""
    sets = [name for name in _SETS if any(name in row for row in summary)]
    has_published = any(row["published"] is not None for row in summary)
    header = [*axes, "measure", *(word for name in sets for word in (name, "trivial"))]
    if has_published:
        header.append("published")
    lines = []
    for row in summary:
        cells = [*row["choices"], row["measure"]]
        cells += [text for name in sets for text in _figure(row.get(name))]
        if has_published:
            cells.append("" if row["published"] is None else f"{row['published']:.3f}")
        lines.append([*cells, ", ".join(f"{n} {status}" for status, n in row["runs"].items())])
    return table([*header, "runs"], lines)


def _figure(part: Row | None) -> tuple[str, str]:
    if part is None:
        return "", ""
    spread = "" if part["spread"] is None else f" ± {part['spread']:.3f}"
    return f"{part['mean']:.3f}{spread}", f"{part['trivial']:.3f}"
