import os
import runpy

import pytest

from garnet_edge import content
from garnet_edge.content import cached_file, cached_value
from garnet_edge.machine import compile_numba_functions


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GARNET_EDGE_CACHE", str(tmp_path))


def test_a_value_is_made_again_only_for_another_recipe_or_other_code(monkeypatch):
    numbers = iter(range(10))
    assert [cached_value("number", recipe, numbers.__next__) for recipe in "aaba"] == [0, 0, 1, 0]
    monkeypatch.setattr(content, "own_digest", lambda: "a later version")
    assert cached_value("number", "a", numbers.__next__) == 2


DAMAGES = {
    "empty": lambda path: path.write_bytes(b""),
    "one byte changed": lambda path: path.write_bytes(path.read_bytes().replace(b"whole", b"whale")),
    "mode changed": lambda path: path.chmod(path.stat().st_mode ^ 0o100),
    "directory": lambda path: (path.unlink(), path.mkdir()),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_entry_is_made_again(damage, tmp_path):
    def write_program(path):
        path.write_text("whole")
        path.chmod(0o700)

    def load_entries():
        program = cached_file("program", "a", write_program)
        return cached_value("value", "a", lambda: "whole"), program.read_text(), program.stat().st_mode & 0o777

    load_entries()
    for path in list((tmp_path / "parts").iterdir()):
        DAMAGES[damage](path)
    assert load_entries() == ("whole", "whole", 0o700)
    assert len(list((tmp_path / "parts").iterdir())) == 2


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_a_damaged_numba_cache_is_made_again(tmp_path, suffix):
    source = tmp_path / "kernel.py"
    source.write_text("import numba\n@numba.njit(cache=True)\ndef increment(x):\n    return x + 1\n")

    def load_and_call():
        module_variables, results = runpy.run_path(str(source), run_name=__name__), []
        compile_numba_functions(lambda: results.append(module_variables["increment"](1)), module_variables)
        return results

    assert load_and_call() == [2]
    (cache_file,) = tmp_path.rglob(f"*{suffix}")
    cache_file.write_bytes(b"")
    assert load_and_call() == [2]
    assert cache_file.stat().st_size > 0


def test_a_failure_leaves_nothing_to_be_found():
    def fail(draft):
        draft.write_text("half")
        raise OSError

    with pytest.raises(OSError):
        cached_file("text", "a", fail)
    assert cached_file("text", "a", lambda draft: draft.write_text("whole")).read_text() == "whole"


def test_what_has_gone_unused_for_longest_makes_room(monkeypatch):
    def file(recipe):
        return cached_file("text", recipe, lambda draft: draft.write_text("ten bytes."))

    files = [file(recipe) for recipe in "abc"]
    for age, path in enumerate(files):
        os.utime(path, (age, age))
    monkeypatch.setattr(content, "MOST_BYTES", 25)
    file("a"), file("d")
    assert [path.exists() for path in files] == [True, False, True]
