import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import pytest

from pytest_imxnpu import KNOWN_GOOD_MODEL
from pytest_imxnpu._internal.convert import conversion
from pytest_imxnpu._internal.convert.destination import destination_named
from pytest_imxnpu._internal.graph.model import read_graph

PROGRAM = "opt/eiq-neutron-sdk/bin/neutron-converter"
BOARD = "imx95@6.12.20"


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_key_is_the_bytes_the_converter_the_target_and_the_flags(tmp_path, stand_in, inventory, convert):
    stand_in(PROGRAM)
    copy = Path(shutil.copy(KNOWN_GOOD_MODEL, tmp_path / "renamed.tflite"))
    assert [convert(BOARD).cached, convert(BOARD).cached, convert(BOARD, model=copy).cached] == [False, True, True]
    copy.write_bytes(copy.read_bytes() + b"\0")
    assert not convert(BOARD, model=copy).cached
    assert not convert("imx943@6.12.20").cached
    assert not convert(BOARD, "--again").cached
    stand_in(PROGRAM, first="# another build")
    assert not convert(BOARD).cached
    inventory("converters: {neutron: [{flags: [--settings=my.ini]}]}")
    for text, cached in (("a", False), ("a", True), ("b", False)):
        (tmp_path / "my.ini").write_text(text)
        assert convert(BOARD).cached == cached


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.write_bytes(file.read_bytes()[:-9] + b"different"),
        lambda file: file.write_bytes(b""),
        lambda file: file.with_name("converter.log").write_bytes(b"\xff"),
        lambda file: file.with_name("sha256").unlink(),
        lambda file: (shutil.rmtree(file.parent), file.parent.write_text("not a folder")),
    ],
)
def test_a_damaged_entry_is_rebuilt(stand_in, convert, damage):
    stand_in(PROGRAM)
    file = Path(convert(BOARD).file)
    good = file.read_bytes()
    damage(file)
    assert [convert(BOARD).cached, convert(BOARD).cached] == [False, True]
    assert file.read_bytes() == good


def test_parallel_runs_convert_once(stand_in, calls):
    stand_in(PROGRAM, first="time.sleep(0.3)")
    source, destination = read_graph(KNOWN_GOOD_MODEL), destination_named(BOARD, None)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: conversion.convert(source, destination), range(4)))
    assert len(calls()) == len({result.graph.sha256 for result in results}) == 1


def test_a_run_that_is_killed_leaves_no_converter_running_and_no_entry(tmp_path, stand_in, convert):
    held = tmp_path / "held"
    hang = (
        f"if not os.path.exists({str(held)!r}): import fcntl; open(output, 'wb').write(b'half'); "
        f"lock = open({str(held)!r}, 'w'); fcntl.flock(lock, fcntl.LOCK_EX); print(1, file=lock, flush=True); "
        "time.sleep(90)"
    )
    program = stand_in(PROGRAM, first=hang)
    script = "from pytest_imxnpu._internal.cli import main; main()"
    env = {**os.environ, "PATH": str(program.parent)}
    with subprocess.Popen([sys.executable, "-c", script, "convert", KNOWN_GOOD_MODEL, "--for", BOARD], env=env) as run:
        until(lambda: held.exists() and held.read_text())
        run.kill()
    with filelock.FileLock(held, timeout=30):  # Free only once the converter has died.
        pass
    held.touch()
    assert list(tmp_path.glob("cache/converted/*.work"))
    result = convert(BOARD)
    assert (result.status, result.cached) == (0, False)
    assert not list(tmp_path.glob("cache/converted/*.work"))


def test_the_least_recently_used_entries_go_first(tmp_path, stand_in, inventory, convert):
    stand_in(PROGRAM)
    first = Path(convert("imx95@6.12.20").file)
    mine = first.parents[1] / "notes.txt"
    mine.write_text("not an entry")
    inventory(f"converters: {{cache_mb: {2.5 * sum(f.stat().st_size for f in first.parent.iterdir()) / 1e6}}}")
    second = Path(convert("imx943@6.12.20").file)
    os.utime(second.parent, (0, 0))
    os.utime(first.parent, (0, 0))
    assert convert("imx95@6.12.20").cached
    third = Path(convert("imx952@6.12.20").file)
    assert [file.exists() for file in (first, second, third, mine)] == [True, False, True, True]


def test_a_cache_that_cannot_be_written_does_not_stop_a_conversion(tmp_path, stand_in, convert):
    stand_in(PROGRAM)
    (tmp_path / "cache").write_text("in the way")
    result = convert(BOARD, "-o", "out.tflite")
    assert (result.status, result.log) == (0, None)
    assert "NeutronGraph" in {operator.type for operator in read_graph(tmp_path / "out.tflite").operators}


def test_output_never_replaces_a_source_or_another_result(tmp_path, imxnpu):
    model = shutil.copy(KNOWN_GOOD_MODEL, tmp_path / "model.tflite")
    assert "would overwrite a source" in imxnpu("convert", model, "--for", "imx8mp", "-o", "model.tflite").err
    assert "need a folder" in imxnpu("convert", model, "--for", "imx8mp,imx95@6.6.52", "-o", "one.tflite").err
    assert imxnpu("convert", "absent.tflite", model, "--for", "imx8mp,imx95@6.6.52", "-o", "out/").status == 2
    assert sorted(os.listdir("out")) == ["model.imx8mp.tflite", "model.imx95-6.6.52.tflite"]
