"""The rules for synthesizable C++ that a program can check. Every project that a test converts is held to them."""

import re
from collections import Counter


def check_vitis_rules(project, name="myproject"):
    files = {path.name: re.sub(r"//.*", "", path.read_text()) for path in (project / "firmware").glob("*.*")}
    source = files[f"{name}.cpp"]
    everything = "\n".join(files.values())

    assert not re.search(r"\b(new|delete|malloc|virtual|float|double|while|std)\b", everything)
    assert not re.search(r"DATA_PACK|RESOURCE|UNROLL region|enable_flush|rewind|STABLE|ap_ctrl_none", everything)
    assert not re.search(r"static (?!const|inline|void)", everything), "state that would outlive an event"
    assert max(map(int, re.findall(r"ap_u?int<(\d+)>", everything))) <= 1024

    lanes = int(re.search(r"LANES = (\d+)", everything)[1])
    count_bits = int(re.search(r"ap_uint<(\d+)> count_t", everything)[1])
    for body in re.findall(r"struct channel\d+_word \{(.*?)\n\};", source, re.DOTALL):
        row_bits = sum(map(int, re.findall(r"int<(\d+)>", body)))
        assert "count_t count;" in body
        assert row_bits * (lanes if "[LANES]" in body else 1) + count_bits <= 4096

    processes, top = source.split("#pragma HLS DATAFLOW")
    for line in top.strip().splitlines():
        assert re.fullmatch(
            r"\s*(|\}|#pragma .*|hls::stream<\w+> \w+\(\"\w+\"\);|\w+ \w+(\[[^]]+\])+;|stage\w+\(.*\);)", line
        )
    channels = re.findall(r"hls::stream<\w+> (\w+)\(", top)
    uses = Counter(re.findall(r"(channel\d+|\w+_nearest)\.(read|write)\(", processes))
    assert uses == {(channel, use): 1 for channel in channels for use in ("read", "write")}
    assert all(re.search(rf"STREAM variable={channel} depth=[1-9]", top) for channel in channels)

    bodies = re.findall(r"static void stage\w+\(.*?\n\}", processes, re.DOTALL)
    assert len(bodies) == len(re.findall(r"stage\w+\(", top))
    for body in bodies:
        outer, *inner = re.findall(r"( +)for \((.*)\) \{\n(.*)", body)
        assert re.fullmatch(r"int (beat|cycle) = 0; \1 < \d+; \1\+\+", outer[1])
        assert outer[2] == "#pragma HLS PIPELINE II=1 style=flp"
        assert all(len(margin) > len(outer[0]) and pragma == "#pragma HLS UNROLL" for margin, _, pragma in inner)
