"""What someone who has only the interface page and the pattern files would do."""

import re

import numpy as np

from garnet_edge.runs.folder import RunFolder
from garnet_edge.runs.patterns import write_patterns


def table_after(page, heading):
    rows = re.search(rf"{heading}.*?\|---[-|]*\n(.*?)\n\n", page, re.DOTALL)[1].splitlines()
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows]


def field(word, bits, signed=False):
    top, bottom = map(int, bits.split(":"))
    value = word >> bottom & (2 ** (top - bottom + 1) - 1)
    return value - (signed and value >> (top - bottom)) * 2 ** (top - bottom + 1)


def words_in(path):
    lines = [line.split() for line in path.read_text().splitlines()]
    assert {len(link) for line in lines for link in line} == {8}
    return [int("".join(reversed(line)), 16) for line in lines]


def test_the_page_decodes_the_patterns(run_copy, tmp_path):
    run = RunFolder.open(run_copy)
    assert write_patterns(run, None, tmp_path, link_bits=32, most=5) == 5
    page, events = (run.rtl / "INTERFACE.md").read_text(), run.events().take(slice(5))
    sent, expected = words_in(tmp_path / "input.hex"), words_in(tmp_path / "expected.hex")
    assert "sorting and centring the hits" in page
    assert (len(sent), len(expected)) == (5 * int(re.search(r"always (\d+) beats", page)[1]), 5)

    stream = {row[2].split("`")[1]: row for row in table_after(page, "_axis`")}
    assert [field(word, stream["in_count"][1]) for word in sent[::6]] == events.counts.tolist()
    assert [field(word, stream["out_tag"][3]) for word in expected] == list(range(5))
    for feature, bits, offset, factor, lowest, highest in table_after(page, "## A hit"):
        scaled = np.floor((events.hits[:, 2, int(feature)] - float(offset)) * float(factor) + 0.5)
        assert [field(word, bits, True) for word in sent[1::6]] == scaled.clip(int(lowest), int(highest)).tolist()
    for number, (name, values) in enumerate(run.load_graph("quantized").predict(events.hits, events.counts).items()):
        ((_, bits, kind, unit),) = table_after(page, f"`out{number}_{name}` has")
        whole = [field(field(word, stream[f"out{number}_{name}"][1]), bits, kind != "unsigned") for word in expected]
        assert np.array_equal(np.array(whole) * float(unit), values[:, 0])
