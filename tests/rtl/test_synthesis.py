import json
import shutil

import pytest

from garnet_edge.errors import ToolError
from garnet_edge.hardware.estimate import estimate
from garnet_edge.hardware.limits import Limits
from garnet_edge.hardware.target import Target
from garnet_edge.layers import Dense, GlobalPool, Precision, QGarNet, QGravNet
from garnet_edge.reports.hardware import shortfalls, with_shares
from garnet_edge.rtl import tools
from garnet_edge.rtl.nextpnr import place_and_route
from garnet_edge.rtl.synthesis import Synthesis
from garnet_edge.rtl.yosys import Job, Yosys, _result
from garnet_edge.runs.folder import RunFolder
from garnet_edge.runs.report import report, synth
from tests.examples import PRECISION, convert, model_of

NARROW = Precision(inputs=6, activations=5, weights=3, tables=4)


def project_for(folder, **options):
    layer = QGarNet(2, 2, 2, potential="exp2", aggregations="mean", activation="relu", precision=NARROW)
    model = model_of(lambda x: GlobalPool("max")(layer(x)), capacity=32, precision=NARROW)
    converted = convert(model, folder, lanes=2, **options)
    converted.write()
    return converted.firmware.plan


@pytest.mark.parametrize(("part", "clock"), [("xcku115", 5), ("xcvu13p", 2.778)])
def test_the_sum_is_near_the_flat_run_and_the_estimate_and_logic_fits_the_clock(tmp_path, part, clock):
    plan = project_for(tmp_path, part=part, clock_period=clock)
    measured, estimated = Synthesis(tmp_path / "rtl").entry(flat=True), estimate(plan, Target())
    for name in ("lut", "ff"):
        assert measured[name] == sum(stage[name] for stage in measured["stages"])
        assert measured[name] == pytest.approx(measured["flat"][name], rel=0.07)
        assert estimated[name] == pytest.approx(measured[name], rel=0.15)
    assert clock / 3 < measured["logic_ns"] <= clock / 2


def test_a_folded_design_is_near_its_estimate(tmp_path):
    model = model_of(lambda x: Dense(3, precision=PRECISION)(QGravNet(5, 2, 2, 8, precision=NARROW)(x)), 40, 6, NARROW)
    converted = convert(model, tmp_path, fold=8)
    converted.write()
    measured, estimated = Synthesis(tmp_path / "rtl").entry(), estimate(converted.firmware.plan, Target())
    assert estimated["dsp"] == measured["dsp"] > 0
    for name in ("lut", "ff"):
        assert estimated[name] == pytest.approx(measured[name], rel=0.15)


def test_counts_memory_as_luts_and_caches_by_content(tmp_path, monkeypatch):
    monkeypatch.setenv("GARNET_EDGE_CACHE", str(tmp_path))
    text = """module known(input clk, input [2:0] a, output b, output reg [7:0] c);
        reg [19:0] line; always @(posedge clk) line <= {line, ^a}; assign b = line[19];
        reg [7:0] x; always @(posedge clk) begin x <= c; c <= c + x; end endmodule\n"""
    (result,) = Yosys(Target(part="xc7z020")).synthesize([Job("known", text)], "")
    assert result.usage == {"lut": 1 + 1 + 8, "lut_memory": 1, "ff": 16, "dsp": 0, "bram36": 0}
    assert result.logic_ns == 1.472

    monkeypatch.setattr(tools.Tool, "run", lambda *_, **__: pytest.fail("It ran again."))
    assert Yosys(Target(part="xc7z020")).synthesize([Job("known", text)], "") == [result]
    with pytest.raises(pytest.fail.Exception):
        Yosys(Target(part="xc7z020")).synthesize([Job("known", text.replace("^a", "&a"))], "")


def test_a_failed_run_is_an_error():
    with pytest.raises(ToolError, match="syntax error"):
        Yosys(Target(part="xc7z020")).synthesize([Job("broken", "module broken(; endmodule\n")], "")


def test_an_ecp5_is_routed_to_a_bitstream(tmp_path):
    project_for(tmp_path, part="lfe5u-25f", clock_period=10)
    routed, synthesized = place_and_route(tmp_path / "rtl"), Synthesis(tmp_path / "rtl").entry()
    assert 2 < routed["clock_ns"] <= 10
    assert synthesized["lut"] < routed["lut"] < 2 * synthesized["lut"]
    assert b"LFE5U-25F" in (tmp_path / "rtl" / routed["bitstream"]).read_bytes()[:100]


def test_nextpnr_reads_the_users_constraints(tmp_path):
    convert(model_of(GlobalPool("max"), 2, 1, NARROW), tmp_path, lanes=1, part="lfe5u-25f", clock_period=10).write()
    (tmp_path / "rtl/user_constraints.lpf").write_text('LOCATE COMP "aresetn" SITE "Z99";\n')
    with pytest.raises(ToolError, match="Z99"):
        place_and_route(tmp_path / "rtl")


def test_synth_adds_to_the_report_until_the_verilog_changes(smallest_run, tmp_path):
    run = RunFolder.open(shutil.copytree(smallest_run.path, tmp_path / "moved 'run' \"here\""))
    synth(run)
    _, _, yosys = json.loads((run.path / "report.json").read_text())["hardware"]
    assert (yosys["source"], yosys["clock_ns"]) == ("yosys", 4)
    assert f"{yosys['lut']:,}" in (run.path / "report.html").read_text()
    assert [entry["source"] for entry in report(run).hardware][-1] == "yosys"
    with (run.rtl / "src/myproject_core.v").open("a") as source:
        source.write("// edited\n")
    assert [entry["source"] for entry in report(run).hardware] == ["estimate", "rtl-simulation"]


def test_a_missed_clock_and_a_full_part_are_named_with_their_source():
    def said(*entries):
        estimated = {"source": "estimate", "clock_ns": 5, "lut": 10, "logic_ns": 2.5}
        return " ".join(shortfalls(with_shares([estimated, *entries], Target(part="xc7z020")), Limits(max_lut=100)))

    assert not said()
    assert said({"source": "yosys", "lut": 101}) == "By Yosys, the budget's max_lut of 100 is passed: 101."
    assert "By Yosys, the design needs 200% of the part's LUT" in said({"source": "yosys", "lut": 106_400})
    assert not said({"source": "yosys", "logic_ns": 2.6})
    too_slow = {"source": "yosys", "logic_ns": 3.4}
    assert "By Yosys, the clock of 5 ns is missed: logic alone takes 3.4 ns" in said(too_slow)
    assert "clock of 5 ns is missed" in said(too_slow, {"source": "vivado", "lut": 10})
    assert not said(too_slow, {"source": "vivado", "lut": 10, "slack_ns": 0.1})
    assert "By nextpnr, the clock of 5 ns is missed" in said({"source": "nextpnr", "clock_ns": 5.1})


def test_a_yosys_without_delays_gives_no_path_and_not_a_short_one():
    timing = "Warning: Module 'FDRE' has no timing arcs!\nLatest arrival time in 'top' is 127:"
    for text in (timing, "No timing paths found."):
        assert "logic_ns" not in _result(Job("top", ""), {"FDRE": 1}, text).figures
