"""Several designs in one program, and the names that a design may have."""

import subprocess

import numpy as np
import pytest

from garnet_edge.config import load_config
from garnet_edge.conversion.convert import convert as convert_with_target
from garnet_edge.errors import ConfigError
from garnet_edge.hardware.target import Target
from garnet_edge.layers import GlobalPool, Precision
from garnet_edge.rtl.manifest import RtlManifest
from tests.examples import convert, model_of, small_config, write_config

HITS = np.array([[[0.3], [-1.7], [1.234], [0.0]]], np.float32)
WRAPPER = """#include "{directory}/{name}_host.h"
using namespace garnet_edge;
double run_{directory}(const double *hits) {{
    double results[garnet_edge::RESULTS];
    garnet_edge::run_event(hits, 3, results);
    return results[0];
}}
"""


def write_design(directory, input_bits, **options):
    """Return the Keras model's output for `HITS`."""
    model = model_of(GlobalPool("max", name="score"), 4, 1, Precision(inputs=input_bits))
    convert(model, directory, lanes=1, **options).write()
    return float(model([HITS, np.array([3])])[0, 0])


def run_program(directory, declarations, expressions, sources):
    """Compile a program that prints each of `expressions`, and return the printed values."""
    hits = ", ".join(map(repr, HITS.ravel().tolist()))
    prints = "".join(f'std::printf("%.17g\\n", {expression});' for expression in expressions)
    main = f"#include <cstdio>\n{declarations}\nint main() {{ const double hits[] = {{{hits}}}; {prints} }}\n"
    (directory / "main.cpp").write_text(main)
    subprocess.run(["g++", "-std=c++11", "-Ia/firmware/ap_types", "main.cpp", *sources], cwd=directory, check=True)
    return list(map(float, subprocess.check_output(["./a.out"], cwd=directory).split()))


def test_two_designs_with_the_default_name_link_into_one_program(tmp_path):
    expected = [write_design(tmp_path / "a", 6), write_design(tmp_path / "b", 14)]
    assert expected[0] != expected[1]
    for directory in "ab":
        (tmp_path / f"{directory}.cpp").write_text(WRAPPER.format(directory=directory, name="myproject"))
    sources = ["a.cpp", "b.cpp", "a/firmware/myproject.cpp", "b/firmware/myproject.cpp"]
    declarations = "double run_a(const double *), run_b(const double *);"
    assert run_program(tmp_path, declarations, ["run_a(hits)", "run_b(hits)"], sources) == expected


def test_one_source_file_includes_several_designs(tmp_path):
    designs = {
        "a": ("garnet_edge_tagger", {"project_name": "tagger"}),
        "b": ("version2", {"project_name": "tagger", "namespace": "version2"}),
        "c": ("veto", {"project_name": "veto", "namespace": "veto"}),
    }
    expected, declarations = [], ""
    for input_bits, (directory, (namespace, options)) in zip((6, 9, 14), designs.items(), strict=True):
        expected.append(write_design(tmp_path / directory, input_bits, **options))
        name = options["project_name"]
        declarations += f'#include "{directory}/firmware/{name}.cpp"\n#include "{directory}/{name}_host.h"\n'
        declarations += f"double run_{directory}(const double *hits) {{ double results[{namespace}::RESULTS];\n"
        declarations += f"{namespace}::run_event(hits, 3, results); return results[0]; }}\n"
    assert len(set(expected)) == 3
    assert run_program(tmp_path, declarations, [f"run_{directory}(hits)" for directory in designs], []) == expected


def test_the_targets_name_is_the_top_function_and_the_verilog_prefix(tmp_path):
    convert_with_target(model_of(GlobalPool("max")), tmp_path, Target(name="Tagger_v2"))
    assert "\nvoid Tagger_v2(" in (tmp_path / "firmware/Tagger_v2.h").read_text()
    assert "src/Tagger_v2_core.v" in RtlManifest.read(tmp_path / "rtl").sources
    assert not any("myproject" in path.read_text() for path in tmp_path.rglob("*") if path.is_file())


def test_an_unset_name_is_omitted_from_the_dump():
    assert Target().model_dump_json() == '{"part":"xcvu13p","clock_ns":5.0,"lanes":4,"fold":1}'
    assert Target(name="tagger").model_dump()["name"] == "tagger"


@pytest.mark.parametrize("name", ["a-b", "2fast", "a\n", "", "typename", "Weights", "ap_int", "stdin", "a::b"])
def test_an_invalid_name_is_refused_when_the_config_is_loaded(tmp_path, name):
    with pytest.raises(ConfigError, match=r"hardware\.name: (must be a C identifier|is reserved)"):
        load_config(write_config(tmp_path, small_config() | {"hardware": {"name": name}}))
