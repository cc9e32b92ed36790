"""The project's own testbench, built as a vendor's C simulation builds it."""

import re
import shutil

import numpy as np
import pytest

from tests.testbench import build, run, run_with_bounded_fifos

EXPECTED = "tb_data/tb_output_predictions.dat"
# AMD's own ap_int shifts negative numbers left.
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize=shift-base", "-fno-sanitize-recover=all"]


@pytest.fixture
def copy(project, tmp_path):
    return shutil.copytree(project, tmp_path / "project")


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("g++", SANITIZERS),
        ("g++", ["-DGARNET_EDGE_AP_INT"]),
        ("clang++", []),
    ],
    ids=["sanitizers", "the ap_int form that synthesis sees", "clang"],
)
def test_passes_as_pedantic_cpp11(copy, compiler, flags):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    build(copy, "-pedantic-errors", *flags, compiler=compiler)
    result = run(copy)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.fullmatch(r"PASS: \d\d events, 0 wrong values\n", result.stdout)


def test_fails_on_wrong_or_missing_expectations(copy):
    build(copy)
    rows = np.loadtxt(copy / EXPECTED)
    wrong = rows.copy()
    wrong[-1, -1] += 2**-20
    for content, message in (
        (wrong, "1 wrong values"),
        (rows[:-1], "rows of expected"),
        (rows[:0], "missing or empty"),
    ):
        np.savetxt(copy / EXPECTED, content)
        result = run(copy)
        assert result.returncode != 0
        assert message in result.stdout


def test_fails_on_a_wrong_weight(copy):
    kernels = copy / "firmware/kernels.h"
    kernels.write_text(re.sub(r"(\(v\d+) \+ (v\d+ \* \d+\))", r"\1 - \2", kernels.read_text(), count=1))
    build(copy)
    assert run(copy).returncode == 1


@pytest.mark.parametrize(("depth_of", "outcome"), [(int, "PASS"), (lambda _: 2, "DEADLOCK")], ids=["ours", "shallow"])
def test_bounded_fifos(copy, depth_of, outcome):
    assert run_with_bounded_fifos(copy, depth_of=depth_of).startswith(outcome)


def test_a_folded_project_passes_with_sanitizers_and_bounded_fifos(folded_project, tmp_path):
    copy = shutil.copytree(folded_project, tmp_path / "project")
    assert run_with_bounded_fifos(copy, "-pedantic-errors", "-DGARNET_EDGE_AP_INT", *SANITIZERS).startswith("PASS")
