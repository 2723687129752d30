"""Retries, and bringing a board back no further than the inventory allows."""

import signal
import socket

import pytest
from junitparser import JUnitXml
from shared_lab.jobs import boards_of, finding, finish
from support.servers import wait_until

HELPERS = """
    from pathlib import Path

    def once(board, command, name="happened"):
        if not Path(name).exists():
            Path(name).touch()
            board.run(f"{command}; sleep 20")
"""
CRASH_THEN_HEALTHY = """
    @pytest.mark.delegate("npu", options={{"fault": "segfault", "at": "load"}})
    def test_crash(board, converted_model):
        try:
            converted_model(MODEL).run(PICTURES)
        finally:
            board.run({!r})

    def test_healthy(converted_model):
        assert converted_model(MODEL).placement.partitions == 1
"""


def losing(command):
    return HELPERS + f"\n    def test_it(board): once(board, {command!r})\n"


def test_a_lost_test_runs_again_and_both_attempts_are_recorded(run_tests, inventory, evk, pytester):
    inventory(evk=evk.entry())
    result = run_tests(losing(evk.request("glitch")), "--board=evk", "--junitxml=junit.xml", "-x")
    result.assert_outcomes(passed=1)
    assert result.ret == 0
    (entry,) = result.record
    (attempt,) = entry["attempts"]
    assert (attempt["outcome"], attempt["board"]["name"]) == ("failed", "evk")
    assert finding(attempt, "board-lost")["blame"] == "lab"
    assert "passed the known-good model" in finding(entry, "board-recovered")["message"]
    assert finding(entry, "board-rebooted")
    result.stdout.fnmatch_lines(["*[[]retried] A test was run again*evk was lost while running a command*"])
    assert [case.is_passed for suite in JUnitXml.fromfile(str(pytester.path / "junit.xml")) for case in suite] == [True]


@pytest.mark.parametrize(
    "body",
    [
        "assert_latency(converted_model(MODEL), max_ms=1e-6)",
        "try: assert 1 == 2\n        finally: lose()",
        "with pytest.raises(AssertionError): assert_latency(converted_model(MODEL), max_ms=1e-6)\n        lose()",
        "try: pytest.fail('wrong')\n        finally: lose()",
    ],
    ids=["budget", "lost-in-clean-up", "caught-check", "pytest-fail"],
)
def test_a_verdict_is_never_retried(run_tests, inventory, evk, pytester, body):
    inventory(evk=evk.entry())
    source = f"""{HELPERS}
    def test_it(board, converted_model):
        lose = lambda: once(board, {evk.request("glitch")!r})
        print("ran", file=open("runs", "a"))
        {body}
    """
    result = run_tests(source, "--board=evk")
    result.assert_outcomes(failed=1)
    assert (pytester.path / "runs").read_text() == "ran\n"


def test_a_retry_gets_fresh_fixtures_and_outlasts_their_failed_clean_up(run_tests, inventory, evk, pytester):
    inventory(evk=evk.entry())
    source = f"""{HELPERS}
    def log(*words): print(*words, file=open("log", "a"))

    @pytest.fixture(scope="module")
    def wide(): log("module"); yield; log("/module")

    @pytest.fixture(scope="class")
    def middle(): log("class"); yield; log("/class")

    @pytest.fixture
    def one(board): log("function"); yield; board.run(":")

    @pytest.fixture
    def two(board): yield; board.run(":")

    class TestLost:
        def test_it(self, board, wide, middle, one, two):
            assert not vars(self)
            self.used = True
            once(board, {evk.request("glitch")!r})

    def test_after(wide): pass
    """
    result = run_tests(source, "--board=evk")
    result.assert_outcomes(passed=2)
    assert (pytester.path / "log").read_text().split() == ["module", *["class", "function", "/class"] * 2, "/module"]


def test_a_second_loss_fails_the_test(run_tests, inventory, evk):
    inventory(evk=evk.entry())
    result = run_tests(f"def test_it(board): board.run({evk.request('glitch') + '; sleep 20'!r})", "--board=evk")
    result.assert_outcomes(failed=1)
    assert evk.restarts == ["glitch"] * 2
    assert finding(result.record[0], "board-lost")["blame"] == "lab"


def test_a_model_that_kills_the_board_twice_is_to_blame(run_tests, inventory, evk):
    evk.dies_of_hangs = True
    inventory(evk=evk.entry())
    source = """
        @pytest.mark.parametrize("number", [1, 2])
        @pytest.mark.delegate("npu", options={"fault": "hang"})
        def test_killer(board, converted_model, number):
            try:
                converted_model(MODEL).run(PICTURES)
            finally:
                board.run(":")

        def test_healthy(converted_model):
            assert converted_model(MODEL).run(PICTURES).outputs
    """
    result = run_tests(source, "--board=evk")
    result.assert_outcomes(failed=2, passed=1)
    assert [finding(entry, "board-lost")["blame"] for entry in result.record[:2]] == ["model", "model"]
    assert [len(entry["attempts"]) for entry in result.record] == [1, 0, 0]
    assert evk.restarts == ["panic"] * 3
    result.stdout.fnmatch_lines(["E *shapes_int8.tflite brought a board down twice*"])


def test_a_dead_boards_work_moves_to_the_others(run_tests, inventory, rack):
    first, second = rack(), rack()
    inventory(first=first.entry(), second=second.entry())
    result = run_tests(losing(first.request("blackout")) + "    def test_next(board): pass", "--board=imx8mp")
    result.assert_outcomes(passed=2)
    assert boards_of([*result.record[0]["attempts"], *result.record]) == ["first", "second", "second"]
    result = run_tests("def test_it(board): pass", "--board=imx8mp")
    assert boards_of(result.record) == ["second"]
    result.stdout.fnmatch_lines(["warning: [[]board-unreachable] first: Cannot connect*other boards do its work."])


def test_a_board_that_restarts_while_another_is_in_use_is_waited_for(run_tests, inventory, rack):
    old, new = rack(), rack()
    inventory(old=old.entry(), new=new.entry())
    new.image.write({"proc/sys/kernel/osrelease": "6.12.34"})
    source = f"""
        import os, threading, time

        @pytest.mark.bsp(">=6.12")
        def test_before(board): pass

        @pytest.mark.bsp("<6.12")
        def test_meanwhile(board):
            board.run({new.request("blackout") + "; sleep 0.5"!r})
            threading.Timer(1.5, os.system, [{new.request("glitch")!r}]).start()

        @pytest.mark.bsp(">=6.12")
        def test_after(board): pass
    """
    result = run_tests(source, "--board=imx8mp")
    result.assert_outcomes(passed=3)
    assert finding(result.record[2], "board-rebooted")


def test_a_suspended_job_loses_its_board_and_does_not_blame_it(start_job, inventory, evk, pytester):
    inventory(evk=evk.entry())
    job = start_job("def test_it(board): Path('holding').touch(); input(); board.run(':')", "--board=evk", "-s")
    wait_until((pytester.path / "holding").exists)
    job.send_signal(signal.SIGSTOP)
    wait_until(lambda: not evk.image.locked(), 60)
    job.send_signal(signal.SIGCONT)
    job.press_enter()
    job.press_enter()
    (entry,) = finish(job)
    assert "this process, which stood still for 2" in finding(entry["attempts"][0], "board-lost")["message"]


def test_a_board_that_says_nothing_does_not_hold_up_its_pool(run_tests, inventory, evk):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        frozen = evk.entry(timeouts={"connect": 100})
        frozen["ssh"]["port"] = mute.getsockname()[1]
        inventory(frozen=frozen, evk=evk.entry())
        result = run_tests("def test_it(board): pass", "--board=imx8mp")
    assert boards_of(result.record) == ["evk"]
    assert result.duration < 60


def test_a_board_whose_npu_stays_wedged_leaves_its_pool(run_tests, inventory, rack):
    first, second = rack(), rack()
    inventory(first=first.entry(timeouts={"invoke": 1}), second=second.entry())
    source = CRASH_THEN_HEALTHY.format(first.wedge).replace('"segfault", "at": "load"', '"hang"')
    result = run_tests(source, "--board=imx8mp")
    assert (result.codes, boards_of(result.record)) == (["timeout"], ["first", "second"])
    assert finding(result.record[1], "board-unhealthy")["severity"] == "warning"
    assert first.restarts == []


def test_a_board_that_stays_down_is_power_cycled_by_the_command(run_tests, inventory, evk):
    power = f'test "$IMXNPU_BOARD" = evk && test -f boards.yaml && {evk.request("power")}'
    inventory(evk=evk.entry(recover={"power": power}))
    result = run_tests(losing(evk.request("blackout")), "--board=evk")
    result.assert_outcomes(passed=1)
    assert evk.restarts == ["power"]
    result.stdout.fnmatch_lines(["*evk is back after a power cycle, and passed the known-good model."])


def test_a_board_that_answers_again_is_not_power_cycled(run_tests, inventory, evk):
    inventory(evk=evk.entry(recover={"power": evk.request("power"), "reboot": [evk.reboot_command]}))
    run_tests(losing(evk.request("glitch")), "--board=evk").assert_outcomes(passed=1)
    assert evk.restarts == ["glitch"]


@pytest.mark.parametrize(
    ("power", "evidence"),
    [
        ("echo relay stuck; exit 3", "failed: exit status 3: relay stuck"),
        (["no-such-switch"], "failed: no-such-switch: No such file or directory"),
        ("sleep 30", "failed: the command was stopped after 1 s"),
        ("exit 0", "done, but no answer within 1 s"),
    ],
    ids=["fails", "missing", "hangs", "useless"],
)
def test_a_power_cycle_that_does_not_help_is_reported_and_not_repeated(run_tests, inventory, evk, power, evidence):
    evk.power_off()
    inventory(evk=evk.entry(recover={"power": power}, timeouts={"connect": 0.5, "boot": 1}))
    result = run_tests("def test_one(board): pass\ndef test_two(board): pass", "--board=evk")
    result.assert_outcomes(errors=2)
    first, second = (finding(entry, "board-unreachable") for entry in result.record)
    assert f"power cycle: {evidence}" in second["evidence"]
    assert second["message"] == f"{first['message']} It was not tried again."


@pytest.mark.parametrize(("recover", "restarts"), [(None, ["power"]), ("hook", ["power"]), ("reconnect", [])])
def test_the_hook_is_called_unless_the_inventory_forbids_it(run_tests, inventory, evk, pytester, recover, restarts):
    evk.power_off()
    inventory(evk=evk.entry(recover=recover, timeouts={"connect": 1}))
    pytester.makeconftest(f"""
        import os

        def pytest_imxnpu_recover(board):
            assert (board.name, board.platform, board.host) == ("evk", "imx8mp", "127.0.0.1")
            return os.system({evk.request("power")!r}) == 0
    """)
    result = run_tests("def test_it(board): pass", "--board=evk")
    assert (evk.restarts, result.codes) == (restarts, [] if restarts else ["board-unreachable"])


@pytest.mark.parametrize(("host_key", "prefix"), [("strict", []), ("accept-new", ["sh", "-c", "exit 3"])])
def test_a_mistake_in_the_inventory_cuts_no_power(run_tests, inventory, evk, host_key, prefix):
    entry = evk.entry(recover={"power": evk.request("power")}, prefix=prefix)
    entry["ssh"]["host_key"] = host_key
    inventory(evk=entry)
    assert run_tests("def test_it(board): pass", "--board=evk").codes == ["board-unreachable"]
    assert evk.restarts == []


@pytest.mark.parametrize(
    ("cured_by", "restarts", "code"),
    [
        ({"reboot"}, ["reboot"], "board-recovered"),
        ({"power"}, ["reboot", "power"], "board-recovered"),
        (set(), ["reboot", "power"], "board-unhealthy"),
    ],
    ids=["reboot", "power", "incurable"],
)
def test_a_wedged_npu_gets_the_mildest_remedy_first(run_tests, inventory, evk, cured_by, restarts, code):
    evk.cured_by = cured_by
    inventory(evk=evk.entry(recover={"reboot": [evk.reboot_command], "power": evk.request("power")}))
    result = run_tests(CRASH_THEN_HEALTHY.format(evk.wedge), "--board=evk")
    assert [entry["outcome"] for entry in result.record] == ["failed", "passed" if cured_by else "error"]
    assert evk.restarts == restarts
    assert "reboot: done" in finding(result.record[1], code)["evidence"]


def test_recover_reboot_runs_reboot_and_only_for_a_sick_board(run_tests, inventory, evk):
    # Before anything may run it: the only `reboot` that this board can find is the stand-in.
    inventory(evk=evk.entry())
    tools = str(evk.reboot_command.parent)
    guard = f"def test_it(board): assert 'PATH={tools}' in board.run(['env']).stdout.splitlines()"
    run_tests(guard, "--board=evk").assert_outcomes(passed=1)
    inventory(evk=evk.entry(recover="reboot", env={"PATH": tools}))
    run_tests(CRASH_THEN_HEALTHY.format(":"), "--board=evk").assert_outcomes(failed=1, passed=1)
    assert evk.restarts == []
    run_tests(CRASH_THEN_HEALTHY.format(evk.wedge), "--board=evk").assert_outcomes(failed=1, passed=1)
    assert evk.restarts == ["reboot"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{ssh: e.example, recover: rebot}", "Did you mean 'reboot'?"),
        ("{ssh: e.example, recover: {powr: x}}", "unknown key 'powr'. Did you mean 'power'?"),
        ("{ssh: e.example, recover: {power: true}}", "recover.power: say how"),
        ("{ssh: e.example, recover: {power: []}}", "recover.power: write a command"),
        ("{ssh: e.example, recover: labgrid}", "only a labgrid board"),
        ("{local: true, recover: reboot}", "it would restart the machine that pytest is on"),
        ("{labgrid: {}}", "give either place or tags"),
        ("{labgrid: {tag: {soc: a}}}", "unknown key 'tag'. Did you mean 'tags'?"),
        ("{labgrid: {tags: {SoC: a}}}", "labgrid has no tag such as 'SoC'"),
        ("{labgrid: {place: a, ssh: root@e.example}}", "the place gives the address"),
        ("{labgrid: {place: a, ssh: {kee: a}}}", "unknown key 'kee'. Did you mean 'key'?"),
        ("{labgrid: {place: a, coordinator: 'ws://c.example/ws'}}", "write HOST or HOST:PORT"),
    ],
)
def test_a_mistake_in_recover_or_labgrid_is_a_usage_error(run_tests, pytester, entry, message):
    (pytester.path / "boards.yaml").write_text(f"boards:\n  evk: {entry}\n")
    result = run_tests("def test_it(board): pass", "--board=evk", "--collect-only")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "boards.yaml:2: boards.evk" in result.stderr.str()
    assert message in result.stderr.str()
