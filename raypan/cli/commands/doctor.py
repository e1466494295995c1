"""`raypan doctor`."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from raypan.cli import flags

PURPOSE = "check the GPU, cluster, tracking and storage, and say how to mend each fault"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-i", "--input", action="append", default=[], help="a place to read")
    parser.add_argument(
        "-o", "--output", action="append", default=[], help="a place to write; by default ."
    )
    flags.add_tracking(parser)
    parser.add_argument(
        "--timeout", type=flags.count, default=30, metavar="SECONDS", help="for all the checks"
    )
    flags.add_json(parser)


def run(arguments: Namespace) -> int:
    from raypan.cluster.doctor import examine

    places = arguments.input, arguments.output or ["."]
    findings = examine(*places, arguments.tracking_uri, arguments.timeout)
    healthy = not any(each.fix for each in findings)
    if arguments.json:
        print(json.dumps({"ok": healthy, "findings": list(map(asdict, findings))}, indent=2))
    else:
        print(*findings, sep="\n")
    return 0 if healthy else 1
