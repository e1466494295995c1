"""`python -m benchmarks.speed CORPUS PAN23 [NAME ...]` prints ratios to peers as a table."""

import json
import sys
from argparse import ArgumentParser
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from tabulate import tabulate

from benchmarks.speed.measure import Bench
from raypan.utils.environment import tune_allocators

# Each has BENCHMARKS: by name, a function from a `Bench` to its rows.
_MODULES = ("bulk", "encoders", "feed", "jobs", "ngrams", "nightly", "search", "sharding", "tables")
_HEAD = ["Work", "Against", "Target", "Median (least to most)", "Detail"]


def main() -> None:
    tune_allocators()  # As in raypan's commands, and for the peers too.
    known = {}
    for module in _MODULES:
        known |= import_module(f"benchmarks.speed.{module}").BENCHMARKS
    parser = ArgumentParser("python -m benchmarks.speed")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("pan23", type=Path)
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(known)}")
    parser.add_argument("--runs", type=int, default=3, help="turns for each contender")
    parser.add_argument("--work", type=Path, help="a folder that keeps the inputs for a next call")
    parser.add_argument("--gpu-only", action="store_true", help="skip the encoders' CPU rows")
    parser.add_argument("--json", type=Path, help="a file for the rows, with each turn's ratio")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - known.keys():
        parser.error(f"unknown benchmark {min(unknown)}. Choose from {', '.join(known)}")
    rows = []
    with TemporaryDirectory(prefix="raypan-") as scratch:
        work = (arguments.work or Path(scratch)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        data = arguments.corpus.resolve(), arguments.pan23.resolve()
        bench = Bench(*data, work, arguments.runs, arguments.gpu_only)
        for name in arguments.names or known:
            for row in known[name](bench):
                print(" | ".join(row.cells()), file=sys.stderr, flush=True)
                rows.append(row)
                if arguments.json:  # After each row, so that a later failure loses none.
                    arguments.json.write_text(json.dumps(list(map(asdict, rows)), indent=2))
    print(tabulate([row.cells() for row in rows], _HEAD, "github"))


if __name__ == "__main__":
    main()
