"""`imxnpu report`: one verdict from the files of several lab jobs."""

import argparse
from pathlib import Path

from ..errors import ConfigError
from ..platforms.socs import platform_named
from ..report.files import replace_file
from ..report.html import as_html
from ..report.jobs import is_from_a_job, merged_junit, read_job
from ..report.matrix import Matrix, as_markdown, as_text
from ..report.record import Result, completed_a_check, record_text, result_text

_FORMS = {"junit": "one JUnit file", "markdown": "a Markdown summary", "html": "one HTML page", "json": "one record"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="records (--npu-json) or JUnit files")
    parser.add_argument(
        "--require",
        action="append",
        default=[],
        metavar="PLATFORM",
        help="fail unless this platform has a hardware result; repeatable, or comma-separated",
    )
    for form, what in _FORMS.items():
        parser.add_argument(
            f"--{form}", nargs="?", const="-", metavar="OUT", help=f"write {what}; without OUT, print it"
        )


def run(arguments: argparse.Namespace) -> int:
    required = [platform_named(name).name for value in arguments.require for name in value.split(",")]
    outputs = {form: out for form in _FORMS if (out := getattr(arguments, form)) is not None}
    files = list({path.resolve(): path for path in arguments.files}.items())
    for out in outputs.values():
        # In `--json *.json`, the shell makes the first job's file the output.
        if Path(out).resolve() in dict(files) or is_from_a_job(Path(out)):
            raise ConfigError(f"{out} holds a job's results, and would be overwritten. Name the files to read first.")
    jobs = [read_job(path) for _, path in files]
    results = [result for job in jobs for result in job.results]
    problems = [problem for job in jobs for problem in job.problems]
    problems += [
        f"{name} has no hardware result." for name in dict.fromkeys(required) if not _on_hardware(results, name)
    ]
    if results and not any(result["checks"] for result in results):
        problems.append("No test completed a check.")
    matrix = Matrix(results, problems)
    renderings = {
        "junit": lambda: merged_junit(jobs, problems),
        "markdown": lambda: as_markdown(matrix),
        "html": lambda: as_html(matrix),
        "json": lambda: record_text(map(result_text, results), exit_status=int(matrix.failed), merged=True),
    }
    for form, out in outputs.items():
        if out == "-":
            print(renderings[form](), end="")
        else:
            replace_file(Path(out), renderings[form]())
    if "-" not in outputs.values():
        print(as_text(matrix))
    return int(matrix.failed)


def _on_hardware(results: list[Result], platform: str) -> bool:
    boards = [result["board"] for result in results if completed_a_check(result)]
    return any(board["platform"] == platform and not board["simulated"] for board in boards)
