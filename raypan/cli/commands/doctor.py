from argparse import ArgumentParser, Namespace

from raypan.cli import options

HELP = "check the GPU, cluster, tracking and storage, and say how to mend each fault"


def define(parser: ArgumentParser) -> None:
    parser.add_argument("-i", "--input", action="append", default=[], help="a place to read")
    parser.add_argument(
        "-o", "--output", action="append", default=[], help="a place to write; by default ."
    )
    options.add_tracking(parser)
    parser.add_argument(
        "--timeout", type=options.count, default=30, metavar="SECONDS", help="for all the checks"
    )
    options.add_json(parser)


def run(arguments: Namespace) -> int:
    import json
    from dataclasses import asdict

    from raypan.cluster.doctor import examine

    places = arguments.input, arguments.output or ["."]
    findings = examine(*places, arguments.tracking_uri, arguments.timeout)
    healthy = not any(each.fix for each in findings)
    if arguments.json:
        print(json.dumps({"ok": healthy, "findings": list(map(asdict, findings))}, indent=2))
    else:
        print(*findings, sep="\n")
    return 0 if healthy else 1
