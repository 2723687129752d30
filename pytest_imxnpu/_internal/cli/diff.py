"""`imxnpu diff`: what got worse between two records or baselines."""

import argparse
import json
from pathlib import Path

from ..report import diff
from ..report.regressions import DEFAULT_MAX_SLOWDOWN, slowdown_limit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 1 if anything got worse, 2 for bad input."
    parser.add_argument("old", type=Path, metavar="OLD", help="a record (--npu-json) or a baseline")
    parser.add_argument("new", type=Path, metavar="NEW", help="another")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--markdown", action="store_true", help="print Markdown")
    form.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--max-slowdown",
        default=DEFAULT_MAX_SLOWDOWN,
        metavar="SHARE",
        help="how much slower counts as worse, such as 0.05 or 5%% (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> int:
    difference = diff.compare_files(arguments.old, arguments.new, slowdown_limit(str(arguments.max_slowdown)))
    if arguments.json:
        print(json.dumps(vars(difference), indent=2))
    else:
        print(diff.as_markdown(difference) if arguments.markdown else diff.as_text(difference))
    return 1 if difference.worse else 0
