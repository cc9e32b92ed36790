import os
import shutil
import subprocess

import numpy as np
import pytest

from garnet_edge.digests import DIGEST_RECORD
from garnet_edge.errors import CompilerError, RunError
from garnet_edge.hls.simulator import Simulator
from garnet_edge.layers import GlobalPool
from scripts.regenerate_hls_projects import LAYERS, PROJECTS, write_project
from tests.examples import convert, model_of
from tests.vitis_rules import check_vitis_rules

needs_tcl = pytest.mark.skipif(not shutil.which("tclsh"), reason="tclsh is not installed")
# Every command that Tcl does not know is the vendor's, and is printed.
STAND_IN = "#!/usr/bin/env tclsh\nproc unknown {args} {puts $args}\nsource [lindex $argv 1]\n"


def generated(folder):
    files = (
        path
        for path in folder.rglob("*")
        if path.is_file() and not {"ap_types", "build", DIGEST_RECORD} & set(path.parts)
    )
    return {path.relative_to(folder): path.read_text() for path in files}


@pytest.mark.parametrize("name", LAYERS)
def test_example_projects_are_current(name, tmp_path):
    write_project(name, tmp_path)
    check_vitis_rules(tmp_path, name)
    assert generated(tmp_path) == generated(PROJECTS / name), "run scripts/regenerate_hls_projects.py"


@pytest.mark.parametrize(
    ("old", "new"),
    [("II=1", "II=2"), (" depth=", " size="), ("const int hit", "const float hit"), ("channel1.read", "channel0.read")],
)
def test_the_rule_check_can_fail(project, tmp_path, old, new):
    copy = shutil.copytree(project, tmp_path / "project")
    check_vitis_rules(copy)
    top = copy / "firmware/myproject.cpp"
    top.write_text(top.read_text().replace(old, new))
    with pytest.raises(AssertionError):
        check_vitis_rules(copy)


@needs_tcl
def test_build_drives_the_vendors_commands(tmp_path, monkeypatch, capfd):
    tool = tmp_path / "vitis-run"
    tool.write_text(STAND_IN)
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    project = tmp_path / "a project"
    convert(model_of(GlobalPool("max")), project, part="xc7z020", clock_period=4).build(
        csim=False, cosim=True, export=True
    )
    commands = capfd.readouterr().out.splitlines()
    assert {"set_top myproject", "set_part xc7z020clg400-1", "create_clock -period 4.0 -name default"} <= set(commands)
    assert [line.split()[0] for line in commands if "_design" in line] == [
        "csynth_design",
        "cosim_design",
        "export_design",
    ]
    added = [line.replace("-tb ", "").split()[1] for line in commands if line.startswith("add_files")]
    assert added
    assert all((project / path).exists() for path in added)

    verilog = project / "myproject_prj/solution1/syn/verilog"
    verilog.mkdir(parents=True)
    (verilog / "top.v").touch()
    synthesis = subprocess.run(
        [tool, "-source", "vivado_synth.tcl"], cwd=project, capture_output=True, text=True, check=True
    )
    assert "synth_design -top myproject -part xc7z020clg400-1" in synthesis.stdout


def test_the_testbench_takes_a_users_events(tmp_path):
    np.save(tmp_path / "events.npy", [[1, -2, 2], [3, 4, 1]])
    convert(model_of(GlobalPool("min"), 2, 1), tmp_path, input_data_tb=str(tmp_path / "events.npy")).write()
    assert (tmp_path / "tb_data/tb_output_predictions.dat").read_text() == "-2\n3\n"


def test_a_compiler_error_and_a_half_written_project_are_reported(project, tmp_path):
    copy = shutil.copytree(project, tmp_path / "project")
    (copy / "firmware/bits.h").write_text("#error edited")
    with pytest.raises(CompilerError, match="#error edited"):
        Simulator(copy)
    (copy / "design.json").unlink()
    with pytest.raises(RunError, match="no complete firmware"):
        Simulator(copy)
