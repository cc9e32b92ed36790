"""The hardware figures of all sources side by side, and what is wrong with them."""

from collections.abc import Iterator, Sequence

from garnet_edge.hardware.estimate import Entry, shares
from garnet_edge.hardware.fabric import LOGIC_SHARE_OF_PERIOD
from garnet_edge.hardware.limits import Limits, limited_figures, period_of
from garnet_edge.hardware.target import Target

SOURCE_LABELS = {
    "estimate": "Estimate",
    "rtl-simulation": "RTL simulation",
    "yosys": "Yosys",
    "nextpnr": "nextpnr",
    "vitis-hls": "Vitis HLS",
    "vivado": "Vivado",
}
# Vivado's routed period has been measured at up to 1.47 times the logic delay, so longer logic may miss the clock.
MAX_LOGIC_FRACTION = 2 / 3
RESOURCE_LABELS = {"lut": "LUT", "ff": "FF", "dsp": "DSP", "bram36": "BRAM36"}
ROW_LABELS = {
    "latency_cycles": "latency",
    "interval_cycles": "interval",
    "cosimulation": "co-simulation",
    "cosimulated_latency_cycles": "its latency",
    "target_clock_ns": "clock asked for",
    "clock_ns": "clock",
    "slack_ns": "slack",
    "logic_ns": "longest logic path",
    **RESOURCE_LABELS,
    "uram": "URAM",
    "lut_memory": "LUT as memory",
    "state": "state",
    "lanes": "lanes",
    "fold": "cycles a beat",
    "input_bits_per_cycle": "input bits a cycle",
}


def with_shares(entries: Sequence[Entry], target: Target) -> list[Entry]:
    return [{"percent_of_part": shares(entry, target), **entry} for entry in entries]


def label_of(entry: Entry) -> str:
    of_hls = entry["source"] == "vivado" and entry.get("design") == "hls"
    return SOURCE_LABELS[entry["source"]] + ", of the HLS project" * of_hls


def _of_the_verilog(entries: Sequence[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.get("design") != "hls"]


def best(entries: Sequence[Entry], figure: str) -> Entry:
    """Of the Verilog. Later sources are nearer to the real thing."""
    return next(entry for entry in reversed(_of_the_verilog(entries)) if figure in entry)


def number(value: float) -> str:
    return f"{value:,}".removesuffix(".0")


def duration(nanoseconds: float) -> str:
    return f"{nanoseconds:.5g} ns" if nanoseconds < 10_000 else f"{nanoseconds / 1000:,.1f} µs"


def text_of(entry: Entry, figure: str) -> str:
    if figure not in entry:
        return (
            "unknown" if entry.get("source") == "vitis-hls" and figure in ("latency_cycles", "interval_cycles") else ""
        )
    value = entry[figure]
    if isinstance(value, str):
        return value
    if figure.endswith("_cycles"):
        least = entry.get(f"least_{figure}", value)
        cycles = f"{least:,} to {value:,} cycles" if least < value else f"{value:,} cycles"
        return f"{cycles}, {duration(value * period_of(entry))}" if period_of(entry) else cycles
    if figure.endswith("_ns"):
        return f"{value:g} ns"
    share = entry.get("percent_of_part", {}).get(figure)
    return number(value) + (f" ({share:.1f}%)" if share else "")


def hardware_rows(entries: Sequence[Entry]) -> list[list[str]]:
    """A row for each figure: its label, then its text for each source."""
    rows = [[label, *(text_of(entry, figure) for entry in entries)] for figure, label in ROW_LABELS.items()]
    return [row for row in rows if any(row[1:])]


def judges(entries: Sequence[Entry]) -> list[tuple[str, Entry]]:
    """The best source for each limit, in each design. But nextpnr's LUTs include the wrapper, and HLS's are a guess."""
    chosen = {
        (entry.get("design", "rtl"), name): entry
        for entry in entries
        for name in limited_figures(entry)
        if name != "max_lut" or entry["source"] not in ("nextpnr", "vitis-hls")
    }
    return [(name, entry) for (_, name), entry in chosen.items()]


def find_unrouted_timing(entries: Sequence[Entry]) -> Entry | None:
    """Return the best source of the logic delay, or None if a tool has timed the routed Verilog."""
    is_routed = any(
        entry["source"] == "nextpnr" or (entry["source"] == "vivado" and "slack_ns" in entry)
        for entry in _of_the_verilog(entries)
    )
    return None if is_routed else best(entries, "logic_ns")


def _cite_source(entry: Entry) -> str:
    return f"By {'the estimate' if entry['source'] == 'estimate' else label_of(entry)}"


def shortfalls(entries: Sequence[Entry], budget: Limits) -> Iterator[str]:
    """But for the parts and clocks that a vendor's tool finds wanting, which its findings name."""
    area, clock_ns = best(entries, "lut"), entries[0]["clock_ns"]
    for name, share in area["percent_of_part"].items():
        if share > 100 and area["source"] != "vivado":
            remedy = "Try fewer lanes, or a larger fold."
            yield f"{_cite_source(area)}, the design needs {share:.0f}% of the part's {RESOURCE_LABELS[name]}. {remedy}"
    for name, entry in judges(entries):
        if value := budget.exceeded(entry).get(name):
            yield f"{_cite_source(entry)}, the budget's {name} of {budget.limits[name]:.10g} is passed: {value:.10g}."
    missed = f"the clock of {clock_ns:g} ns is missed"
    for entry in entries:
        if entry["source"] == "nextpnr" and entry["clock_ns"] > clock_ns:
            yield f"{_cite_source(entry)}, {missed}: the design needs {entry['clock_ns']:g} ns."
    if (timing := find_unrouted_timing(entries)) and timing["logic_ns"] > MAX_LOGIC_FRACTION * clock_ns:
        yield (
            f"{_cite_source(timing)}, {missed}: logic alone takes {timing['logic_ns']:g} ns, "
            f"and routing needs {1 - MAX_LOGIC_FRACTION:.0%} of the period. Raise hardware.clock_ns."
        )


def list_warnings(entries: Sequence[Entry]) -> Iterator[str]:
    """Yield the risks that fail no check."""
    clock_ns, timing = entries[0]["clock_ns"], find_unrouted_timing(entries)
    if timing and LOGIC_SHARE_OF_PERIOD * clock_ns < timing["logic_ns"] <= MAX_LOGIC_FRACTION * clock_ns:
        yield (
            f"{_cite_source(timing)}, logic takes {timing['logic_ns']:g} ns of the {clock_ns:g} ns clock, "
            f"and leaves less than {1 - LOGIC_SHARE_OF_PERIOD:.0%} to routing."
        )
    if not best(entries, "lut")["percent_of_part"]:
        yield "The size of hardware.part is unknown, so area is checked only against budget.max_lut, if that is set."
