"""Reconversion keeps every edit and added file, and removes stale products."""

import shutil

import pytest

from garnet_edge.codegen import list_user_files
from garnet_edge.digests import DIGEST_RECORD
from garnet_edge.errors import ConfigError
from garnet_edge.layers import GlobalPool
from garnet_edge.runs.convert import convert as convert_run
from garnet_edge.runs.convert import ensure_firmware
from garnet_edge.runs.folder import RunFolder
from tests.examples import convert, model_of, pooling_config, write_config

PIN = 'LOCATE COMP "aresetn" SITE "B2";\n'
EDIT = "// An edit.\n"


@pytest.fixture(scope="module")
def model():
    return model_of(GlobalPool("max"))


@pytest.fixture
def write_project(model, tmp_path):
    def write(**options):
        convert(model, tmp_path, **({"part": "lfe5u-25f", "clock_period": 10} | options)).write()

    write()
    return write


def append_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)


def remove_digest_records(directory):
    for path in list(directory.rglob(DIGEST_RECORD)):
        path.unlink()


def test_lists_edited_and_added_files_only(write_project, tmp_path):
    for product in ("rtl/build/myproject.bit", "myproject_prj/solution1/log.txt", "build_synth.log"):
        append_text(tmp_path / product, "product")
    assert list_user_files(tmp_path) == list_user_files(tmp_path / "missing") == []
    expected = [tmp_path / name for name in ("firmware/kernels.h", "rtl/build/notes.txt", "rtl/user_constraints.lpf")]
    for path in expected:
        append_text(path, EDIT)
    assert list_user_files(tmp_path) == expected
    remove_digest_records(tmp_path)
    assert {*expected, tmp_path / "rtl/src/myproject_core.v"} <= set(list_user_files(tmp_path))


def test_an_edit_stays_until_its_file_has_to_change_and_is_then_backed_up(write_project, tmp_path, caplog):
    source = tmp_path / "rtl/src/myproject_axis.v"
    append_text(source, EDIT)
    edited_text = source.read_text()
    write_project()
    assert source.read_text() == edited_text
    assert "Kept edited files" in caplog.text
    for index, lanes in enumerate((2, 3), 1):
        write_project(lanes=lanes)
        assert EDIT not in source.read_text()
        assert (tmp_path / f"rtl/backup/{index}/src/myproject_axis.v").read_text() == edited_text
        append_text(source, EDIT)
        edited_text = source.read_text()
    assert len(list_user_files(tmp_path)) == 3


@pytest.mark.parametrize("has_digests", [True, False])
def test_pins_survive_a_new_clock(write_project, tmp_path, has_digests):
    generated, own = tmp_path / "rtl/constraints.lpf", tmp_path / "rtl/user_constraints.lpf"
    append_text(generated, PIN)
    own.write_text(PIN)
    if not has_digests:
        remove_digest_records(tmp_path)
    for clock_period in (20, 20, 8):
        write_project(clock_period=clock_period)
    assert generated.read_text().splitlines(keepends=True)[1:] == ['FREQUENCY PORT "aclk" 125.000 MHZ;\n', PIN]
    write_project(part="xc7z020")
    assert own.read_text() == PIN


@pytest.mark.parametrize("has_digests", [True, False])
def test_a_new_name_leaves_no_file_of_the_old_one_and_loses_nothing(write_project, tmp_path, has_digests):
    for name in ("rtl/build/myproject.bit", "myproject_prj/solution1/impl/ip/ip.zip", "myproject_prj/directives.tcl"):
        append_text(tmp_path / name, "product")
    for name in ("myproject_host.h", "rtl/src/board.v", "trigger_host.h"):
        append_text(tmp_path / name, EDIT)
    if not has_digests:
        remove_digest_records(tmp_path)
    write_project(project_name="trigger")
    assert [path for path in tmp_path.rglob("myproject*") if "backup" not in path.parts] == []
    assert [*tmp_path.rglob("*.bit"), *tmp_path.rglob("*.zip")] == []
    for name in ("backup/1/myproject_host.h", "rtl/src/board.v", "backup/1/trigger_host.h"):
        assert (tmp_path / name).read_text().endswith(EDIT)
    assert (tmp_path / "backup/1/myproject_prj/directives.tcl").exists()


def test_a_bitstream_stays_only_while_its_sources_are_unchanged(write_project, tmp_path):
    bitstream = tmp_path / "rtl/build/myproject.bit"
    append_text(bitstream, "product")
    write_project()
    assert bitstream.exists()
    write_project(clock_period=20)
    assert not bitstream.exists()


def test_both_projects_cannot_share_a_directory(write_project, tmp_path):
    with pytest.raises(ConfigError, match="rtl_dir must differ"):
        write_project(rtl_dir=str(tmp_path))


@pytest.fixture
def converted_run(smallest_run, tmp_path):
    run = RunFolder.open(shutil.copytree(smallest_run.path, tmp_path / "run"))
    ensure_firmware(run)
    return run


@pytest.mark.parametrize(("missing", "edited"), [("hls", "rtl/src/myproject_axis.v"), ("rtl", "hls/myproject_host.h")])
def test_an_implicit_conversion_writes_only_the_missing_project(converted_run, missing, edited):
    directory = converted_run.path
    append_text(directory / edited, EDIT)
    remove_digest_records(directory)
    shutil.rmtree(directory / missing)
    ensure_firmware(converted_run)
    assert (directory / missing / "design.json").exists()
    assert (directory / edited).read_text().endswith(EDIT)


def test_reports_are_deleted_only_with_the_design_that_they_describe(converted_run):
    report = converted_run.path / "report.html"
    report.write_text("Passed.")
    convert_run(converted_run)
    assert report.exists()
    write_config(converted_run.path, pooling_config() | {"hardware": {"lanes": 3}})
    convert_run(RunFolder.open(converted_run.path))
    assert not report.exists()
