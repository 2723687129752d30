"""The manual stays true: its links lead somewhere, its examples run, and it lists every finding code."""

import re
import shutil
from pathlib import Path

import pytest

import pytest_imxnpu
from pytest_imxnpu import KNOWN_GOOD_INPUTS, KNOWN_GOOD_MODEL
from pytest_imxnpu._internal.findings import FAILURE_CODES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_every_finding_code_is_in_the_reference():
    source = "".join(file.read_text() for file in ROOT.glob("pytest_imxnpu/**/*.py"))
    used = set(re.findall(r'(?:code=|Meaning\()"([a-z-]+)"', source))
    reference = (ROOT / "docs/findings.md").read_text()
    assert len(used) > 30
    assert {code for code in (*used, *FAILURE_CODES) if f"`{code}`" not in reference} == set()


@pytest.mark.parametrize("page", ["README.md", "docs/tests.md"])
def test_the_first_example_passes(pytester, page):
    shutil.copy(KNOWN_GOOD_MODEL, "mobilenet_v2.tflite")
    shutil.copytree(KNOWN_GOOD_INPUTS, "photos")
    pytester.makepyfile(blocks(ROOT / page, "python")[0])
    pytester.runpytest("--board=sim:imx95").assert_outcomes(passed=1)


def test_the_gate_example_is_valid(pytester):
    for folder in ("photos", "street", "zoo"):
        pytester.mkdir(folder)
    for model in ("yolov8n_int8.tflite", "zoo/a.tflite"):
        shutil.copy(KNOWN_GOOD_MODEL, model)
    Path("release.gate.yaml").write_text(blocks(ROOT / "docs/gates.md", "yaml")[0])
    result = pytester.runpytest("--board=sim:imx95", "--collect-only", "-q")
    result.stdout.fnmatch_lines(["release.gate.yaml::detector::latency[[]sim:imx95]", "5 tests collected*"])


def test_every_inventory_in_the_manual_loads(pytester):
    inventories = [
        text for page in PAGES for text in blocks(page, "yaml") if re.search("^(boards|converters):", text, re.M)
    ]
    assert len(inventories) > 2
    for text in inventories:
        Path("boards.yaml").write_text(text)
        result = pytester.runpytest("--board=sim:imx95", "--collect-only")
        assert result.ret == pytest.ExitCode.NO_TESTS_COLLECTED, result.stderr.str()


def test_the_public_names_are_typed_and_in_the_manual():
    typed = re.findall(r" as (\w+)", (ROOT / "pytest_imxnpu/__init__.pyi").read_text())
    assert sorted(typed) == pytest_imxnpu.__all__
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in typed if not (getattr(pytest_imxnpu, name) and re.search(rf"`{name}\b", manual))] == []
