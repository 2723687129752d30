"""Which tests run on which board."""

import pytest

BOARDS = ("imx93@6.6.36", "imx95@6.12.20", "imx95@6.18.2")


def passed(result):
    return [entry["test"].partition("::")[2] for entry in result.record if entry["outcome"] == "passed"]


@pytest.mark.parametrize(
    ("markers", "expected"),
    [
        (["imx93"], [0]),
        (["platform('i.MX 95')"], [1, 2]),
        (["platform('imx8mp', 'imx93')", "imx95"], [0, 1, 2]),
        (["bsp('>=6.6.36,<6.12')"], [0]),
        (["bsp('6.12')"], [1]),
        (["bsp('<=6.12')"], [0, 1]),
        (["bsp('>6.12')"], [2]),
        (["bsp('LF6.12.20_2.0.0')"], [1]),
        (["bsp('!=6.12')", "imx95"], [2]),
        (["hardware"], []),
    ],
)
def test_markers_choose_boards(run_tests, markers, expected):
    source = "".join(f"@pytest.mark.{marker}\n" for marker in markers) + "def test_it(board): assert board.simulated"
    result = run_tests(source, "--strict-markers", *(f"--board=sim:{board}" for board in BOARDS))
    assert sorted(passed(result)) == [f"test_it[sim:{BOARDS[number]}]" for number in expected]
    result.assert_outcomes(passed=len(expected), skipped=3 - len(expected))


def test_a_marker_alone_ties_a_test_to_the_board(run_tests, inventory, image):
    inventory(evk={"local": True, "env": image.env})
    source = """
        @pytest.mark.imx8mp
        @pytest.mark.parametrize("number", [1])
        def test_here(number): assert number

        @pytest.mark.imx93
        @pytest.mark.parametrize("number", [1])
        def test_elsewhere(number): assert not number
    """
    run_tests(source, "--board=evk").assert_outcomes(passed=1, skipped=1)
    run_tests(source).assert_outcomes(skipped=2)


def test_m_selects_the_long_form_too(run_tests):
    source = """
        @pytest.mark.platform("i.MX95")
        def test_long(board): assert board
        @pytest.mark.imx95
        def test_short(board): assert board
        def test_unmarked(board): assert board
    """
    run_tests(source, "--board=sim:imx95", "-m", "imx95").assert_outcomes(passed=2, deselected=1)


def test_a_test_runs_once_for_each_delegate(run_tests):
    source = """
        @pytest.mark.delegate("npu", "cpu", "gpu", options={"timeout": 5})
        def test_it(converted_model, delegate):
            model = converted_model(MODEL)
            assert_parity(model, PICTURES)
            on_npu = delegate.kind == "npu"
            assert delegate.library == ("/usr/lib/libneutron_delegate.so" if on_npu else None)
            assert delegate.options == ({"timeout": 5} if on_npu else {})
            assert (model.placement.fraction > 0.9) == on_npu
    """
    result = run_tests(source, "--board=sim:imx95", "-rs")
    assert passed(result) == ["test_it[sim:imx95-npu]", "test_it[sim:imx95-cpu]"]
    result.stdout.fnmatch_lines(["shapes_int8.tflite [[]cpu]*0%*", "SKIPPED*no delegate library reaches the GPU*"])


@pytest.mark.parametrize("board", [[], ["--board=sim:imx95"]], ids=["idle", "active"])
@pytest.mark.parametrize(
    ("marker", "message"),
    [
        ("platform('imx59')", "Unknown platform 'imx59'. Did you mean 'imx95'?"),
        ("platform()", "needs an argument"),
        ("imx95('6.12')", "takes no arguments"),
        ("bsp(6.10)", "must be text"),
        ("bsp('=>6.6')", "Cannot read '=>6.6'"),
        ("bsp('6.12.43')", "No BSP release matches '6.12.43'. Did you mean '6.12.*'?"),
        ("bsp('>6.12,<6.6')", "No BSP release matches"),
        ("delegate('nup')", "Unknown delegate 'nup'. Did you mean 'npu'?"),
        ("delegate('npu', option={})", "no argument 'option'. Did you mean 'options'?"),
    ],
)
def test_a_mistyped_argument_is_a_usage_error(run_tests, marker, message, board):
    result = run_tests(f"@pytest.mark.{marker}\ndef test_it(board): assert board", *board)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"ERROR: test_user.py:5: test_it*{message}*"])


def test_another_projects_markers_are_left_alone(run_tests):
    source = "@pytest.mark.platform('linux')\n@pytest.mark.hardware\ndef test_it(tmp_path): assert tmp_path"
    run_tests(source).assert_outcomes(passed=1)
