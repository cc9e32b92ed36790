"""Copies the firmware's formats to hls4ml's graph, from which `hls4ml.utils.plot_model` reads them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hls4ml.model.types import FixedPrecisionType, UnspecifiedPrecisionType

if TYPE_CHECKING:
    from garnet_edge.hardware.netlist import Wire


def get_tensor_name(node: Any) -> str:
    """Return the name of the Keras tensor that `node` stands for. hls4ml gives a layer's activation its own node."""
    return str(node.get_attr("output_keras_tensor_names")[0].removesuffix("_activation"))


def _get_widest_precision(wires: Sequence["Wire"]) -> FixedPrecisionType:
    widest = max((wire.format for wire in wires), key=lambda form: (form.width, form.integer))
    return FixedPrecisionType(widest.width, widest.integer + widest.signed, widest.signed)


def set_node_precisions(model: Any) -> None:
    """Give each node of the converted `model` the format of its widest channel. An unused input gets `auto`."""
    graph, netlist = model.firmware.graph, model.firmware.design.netlist
    taps = {tap.name: tap.wires for tap in netlist.taps}
    wires = {call.output.name: taps[call.name] for call in graph.calls}
    wires |= {graph.hits_input.name: netlist.input.wires, graph.count_input.name: (netlist.count,)}
    for node in model.get_layers():
        node_wires = wires.get(get_tensor_name(node))
        precision = _get_widest_precision(node_wires) if node_wires else UnspecifiedPrecisionType()
        node.get_output_variable().type.precision = precision
