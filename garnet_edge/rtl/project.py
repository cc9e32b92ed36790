"""Renders a schedule as the files of a Verilog project. Writing them is a separate step."""

from garnet_edge.codegen import MANIFEST, USER_CONSTRAINTS, Vectors, identifier, outputs_in, templates
from garnet_edge.fixed_point import index_bits
from garnet_edge.hardware.area import delay_style, ring_depth
from garnet_edge.hardware.circuit import Cell, Module
from garnet_edge.hardware.estimate import PORTS, Hierarchy
from garnet_edge.hardware.fabric import DEEPEST_DISTRIBUTED_MEMORY
from garnet_edge.hardware.fast_unit import TICK
from garnet_edge.hardware.schedule import TAG_BITS, Schedule
from garnet_edge.hardware.target import Target
from garnet_edge.rtl.manifest import CORE, DELAYS, WRAPPER, ModuleEntry, RtlManifest
from garnet_edge.rtl.ports import Interface, hex_lines, whole_bytes
from garnet_edge.rtl.verilog import Expressions, decision_tree


def _operands(text: Expressions, cell: Cell) -> list[str]:
    return [text.of(bits, cycle) for bits, cycle in zip(cell.inputs, cell.reads, strict=True)]


def _entry(module: Module, folded: bool) -> ModuleEntry:
    return ModuleEntry(
        inputs=({TICK: 1} if folded else {}) | {net.name: net.width for net in module.inputs},
        outputs={output.name: len(output.bits) for output in module.outputs},
        children=list(dict.fromkeys(child.name for child in module.children)),
    )


def _core_entry(io: Interface, output_names: list[str], datapath: Module, folded: bool) -> ModuleEntry:
    outputs = dict(zip(output_names, map(io.port_bits, io.outputs.values()), strict=True))
    outputs |= {TICK: 1} if folded else {}
    return ModuleEntry(
        inputs={"rst": 1} | {f"in_{net.name}": net.width for net in datapath.inputs},
        outputs=outputs | {"out_valid": 1, "out_last": 1, "out_tag": TAG_BITS, "out_saturated": 1},
        children=[datapath.name],
    )


def _vector_files(io: Interface, vectors: Vectors) -> dict[str, str]:
    outputs = outputs_in(vectors.expected, {name: io.shape_of(row) for name, row in io.outputs.items()})
    flags = io.compute_expected_flag(vectors.counts, vectors.saturation)
    return {
        "sim/input.hex": hex_lines(io.input_words(vectors.hits, vectors.counts)).decode(),
        "sim/expected.hex": hex_lines(*io.output_words(outputs, flags)).decode(),
    }


def render(plan: Schedule, name: str, target: Target, model_hash: str, vectors: Vectors) -> dict[str, str]:
    """Each file's text by its path in the project."""
    io, modules, hierarchy = Interface.of(plan.design), plan.datapath.hierarchy(), Hierarchy.of(plan)
    output_names = [f"out{number}_{identifier(output)}" for number, output in enumerate(io.outputs)]
    folded = plan.design.fold > 1
    fast = {inner for module in modules if module.fast for inner in module.hierarchy()}
    hierarchy.stages[PORTS][CORE] = 1
    manifest = RtlManifest(
        project_name=name,
        model_hash=model_hash,
        target=target,
        latency_cycles=plan.latency_cycles,
        interval_cycles=plan.design.interval_cycles,
        interface=io,
        modules={CORE: _core_entry(io, output_names, plan.datapath, folded)}
        | {it.name: _entry(it, folded) for it in modules},
        hierarchy=hierarchy,
    )
    environment = templates("garnet_edge.rtl")
    environment.globals |= {
        "name": name,
        "plan": plan,
        "folded": folded,
        "clocking": plan.clocking,
        "manifest": manifest,
        "io": io,
        "output_names": output_names,
        "tag_bits": TAG_BITS,
        "deepest_distributed": DEEPEST_DISTRIBUTED_MEMORY,
        "decision_tree": decision_tree,
        "delay_style": delay_style,
        "index_bits": index_bits,
        "operands": _operands,
        "ring_depth": ring_depth,
        "whole_bytes": whole_bytes,
    }
    fixed = {manifest.source_of(part): f"{part}.v" for part in (CORE, WRAPPER, DELAYS)}
    fixed |= {manifest.testbench: "testbench.sv", "sim/main.cpp": "main.cpp", "INTERFACE.md": "INTERFACE.md"}
    if target.family == "ecp5":
        fixed |= {path: path for path in ("constraints.lpf", USER_CONSTRAINTS["lpf"])}
    else:
        fixed |= {path: path for path in ("constraints.xdc", USER_CONSTRAINTS["xdc"], "build_vivado.tcl")}
    files = {path: environment.get_template(f"{template}.jinja").render() for path, template in fixed.items()}
    for module in modules:
        paced = folded and module not in fast
        text = environment.get_template("module.v.jinja").render(module=module, text=Expressions(module), paced=paced)
        files[manifest.source_of(module.name)] = text
    return files | _vector_files(io, vectors) | {MANIFEST: manifest.model_dump_json() + "\n"}
