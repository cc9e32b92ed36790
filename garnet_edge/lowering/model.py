"""Walks a model, layer by layer, and gives its netlist."""

from dataclasses import replace
from typing import Any

import keras

from garnet_edge.errors import ConversionError, InexactError, WidthError
from garnet_edge.hardware.netlist import InputScaling, Netlist, Port
from garnet_edge.hardware.stages import Design, build_stages
from garnet_edge.hardware.target import Target
from garnet_edge.layers import GlobalPool, Hits
from garnet_edge.layers.arrays import Array
from garnet_edge.layers.base import EventLayer
from garnet_edge.lowering import stock
from garnet_edge.lowering.folding import FoldingTracer, with_fold
from garnet_edge.lowering.pruning import live_steps
from garnet_edge.lowering.range_checks import find_range_checks
from garnet_edge.lowering.tracer import NEEDS_PRECISION, Tracer
from garnet_edge.models.graph import Call, ModelGraph


def lower(graph: ModelGraph, lanes: int, fold: int = 1) -> Netlist:
    require_supported(graph)  # Before any tracing, so that a refusal comes at once.
    tracer = FoldingTracer(graph.capacity, fold) if fold > 1 else Tracer(graph.capacity, lanes)
    tracer.range_checks = find_range_checks(graph)
    shown = _showing_padding(graph)
    recorder = tracer.recorder
    hits = graph.hits_layer
    port = Port(hits.name, tuple(recorder.new_wire(form, True) for form in graph.input_formats()), per_hit=True)

    values: dict[int, Array] = {}
    taps: dict[int, Port] = {}
    for call in graph.calls:
        recorder.layer, tracer.per_hit = call.name, len(call.output.shape) == 3
        tracer.padding_shows = id(call.output) in shown
        try:
            if call.layer is hits:
                result = tracer.clear_padding(recorder.values(port.wires))
            else:
                result = _trace(tracer, call, _arguments(call, graph, values))
            wires = recorder.wires(result)
            values[id(call.output)] = recorder.values(wires)
            stock.require_dtype_holds(call.layer, values[id(call.output)])
        except InexactError as error:
            raise ConversionError(call.name, str(error), isinstance(error, WidthError)) from None
        taps[id(call.output)] = Port(call.name, wires, tracer.per_hit)

    outputs = []
    for name, tensor in graph.outputs.items():
        tap = taps[id(tensor)]
        recorder.layer = tap.name
        outputs.append(replace(tap, name=name, saturated=tracer.build_saturation_flag(name, tap.per_hit)))
    steps = live_steps(recorder.steps, {wire for output in outputs for wire in output.all_wires})
    scaling = get_input_scaling(graph)
    return Netlist(
        graph.capacity, recorder.count, recorder.valid, scaling, port, steps, tuple(outputs), tuple(taps.values())
    )


def get_input_scaling(graph: ModelGraph) -> InputScaling:
    hits = graph.hits_layer
    return InputScaling(tuple(hits.scales.tolist()), tuple(hits.offsets.tolist()), graph.hits_dtype)


def design_of(graph: ModelGraph, target: Target) -> Design:
    """With no more lanes than the model has hits."""
    target = with_fold(graph, target)
    lanes = min(target.lanes, graph.capacity)
    return build_stages(lower(graph, lanes, target.fold), lanes, target.fold)


def _showing_padding(graph: ModelGraph) -> set[int]:
    """The tensors whose padding reaches an output. Our layers never pass it on, and stock layers do."""
    shown = {id(tensor) for tensor in graph.outputs.values()}
    for call in reversed(graph.calls):
        if id(call.output) in shown and not isinstance(call.layer, EventLayer):
            shown.update(map(id, call.inputs))
    return shown


def require_supported(graph: ModelGraph) -> None:
    for call in graph.calls:
        _require_supported(call)


def _require_supported(call: Call) -> None:
    layer = call.layer
    if isinstance(layer, EventLayer):
        rounds_nothing = isinstance(layer, GlobalPool) and "mean" not in layer.aggregations
        if layer.precision is None and not rounds_nothing:
            raise ConversionError(call.name, NEEDS_PRECISION)
    elif type(layer) not in stock.RULES:
        advice = stock.ADVICE.get(type(layer), "docs/layers.md lists the layers that convert.")
        raise ConversionError(call.name, f"{type(layer).__name__} has no exact fixed-point form. {advice}")
    if call.always_training:
        raise ConversionError(call.name, "it is called with training=True.")


def _arguments(call: Call, graph: ModelGraph, values: dict[int, Array]) -> list[Array]:
    tensors = call.inputs
    if isinstance(call.layer, Hits):
        raise InexactError("the firmware has one input, so a model has one Hits layer.")
    if isinstance(call.layer, EventLayer) and len(tensors[0].shape) == 3:
        if tensors[-1] is not graph.count_input:
            raise InexactError("it must count its hits by the n_hits that Hits takes.")
        tensors = tensors[:1]
    if any(id(tensor) not in values for tensor in tensors):
        raise InexactError("it reads a model input directly. Inputs become fixed-point numbers in Hits.")
    if len({len(tensor.shape) for tensor in tensors}) > 1:
        raise InexactError("it mixes values of hits and of events. GlobalExchange does that.")
    return [values[id(tensor)] for tensor in tensors]


def _trace(tracer: Tracer, call: Call, inputs: list[Array]) -> Array:
    layer: Any = call.layer
    with keras.device("cpu"):
        if isinstance(layer, EventLayer):
            return layer.forward(tracer, inputs[0])
        for x in inputs:
            stock.require_dtype_holds(layer, x)
        return stock.RULES[type(layer)](tracer, layer, inputs)
