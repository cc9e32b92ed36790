"""The back end and its writer. Whatever needs Keras or alkaid is imported when a conversion begins."""

import warnings
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hls4ml.backends.fpga.fpga_backend import FPGABackend
from hls4ml.backends.vitis.vitis_backend import VitisBackend
from hls4ml.model.flow import register_flow
from hls4ml.model.layers import Layer
from hls4ml.model.optimizer import ModelOptimizerPass
from hls4ml.writer.writers import Writer

from garnet_edge.conversion.handlers import register_remaining_layers
from garnet_edge.conversion.plugin import BACKEND
from garnet_edge.conversion.precisions import get_tensor_name, set_node_precisions
from garnet_edge.errors import ConfigError, RunError

if TYPE_CHECKING:
    import numpy as np

    from garnet_edge.saturation import Prediction


class Node(Layer):
    """Any layer in hls4ml's graph. Lowering reads the Keras layer itself, so a node keeps only name and shape."""

    def __init__(self, model: Any, name: str, *arguments: Any) -> None:
        # hls4ml reserves this name for a node, though not for a node's output.
        super().__init__(model, "input_" if name == "input" else name, *arguments)

    def initialize(self) -> None:
        import keras

        source = self.model.config.get_config_value("KerasModel")
        if source is None:
            raise ConfigError(f"The {BACKEND} back end converts Keras models only.")
        tensor_name = get_tensor_name(self)
        shapes = (
            tensor.shape
            for layer in source.layers
            for node in layer._inbound_nodes
            for tensor in keras.tree.flatten(node.outputs)
            if tensor.name == tensor_name
        )
        self.add_output_variable(list(next(shapes, (None,))[1:]) or [1])


def rtl_folder(model: Any) -> Path:
    return Path(model.config.config["RtlDir"] or Path(model.config.get_output_dir(), "rtl"))


class GarnetEdgeWriter(Writer):
    def write_hls(self, model: Any) -> None:
        model.firmware.write(Path(model.config.get_output_dir()), rtl_folder(model))


class GarnetEdgeBackend(VitisBackend):
    """Vitis's `build`, on a streaming design of our own. A converted model has its design in `model.firmware`."""

    def __init__(self) -> None:
        FPGABackend.__init__(self, BACKEND)
        self.register_pass("lower", ModelOptimizerPass("lower", self._lower))
        self.register_pass("write_hls", ModelOptimizerPass("write_hls", self.writer.write_hls))
        self._default_flow = register_flow("ip", [f"{BACKEND.lower()}:lower"], backend=BACKEND)
        self._writer_flow = register_flow(
            "write", [f"{BACKEND.lower()}:write_hls"], requires=[self._default_flow], backend=BACKEND
        )

    def _init_optimizers(self) -> None:
        """None of hls4ml's passes apply: they would change arithmetic that the Keras model defines."""

    def create_initial_config(
        self,
        part: str | None = None,
        clock_period: float | None = None,
        clock_uncertainty: str = "27%",
        lanes: int | None = None,
        fold: int | None = None,
        io_type: str = "io_stream",
        rtl_dir: str | None = None,
        namespace: str | None = None,
    ) -> dict[str, Any]:
        """`lanes` is the hits in each clock cycle, or `fold` the cycles a hit. The Verilog goes to `rtl_dir`."""
        from pydantic import ValidationError

        from garnet_edge.hardware.target import Target
        from garnet_edge.settings import describe

        if io_type != "io_stream":
            raise ConfigError(f"The {BACKEND} back end always streams. For all hits at once, raise `lanes`.")
        try:
            target = Target.model_validate({"part": part, "clock_ns": clock_period, "lanes": lanes, "fold": fold})
        except ValidationError as error:
            raise ConfigError(describe(error)) from None
        register_remaining_layers()
        config = super().create_initial_config(
            target.full_part, target.clock_ns, clock_uncertainty, io_type, namespace=namespace
        )
        return {**config, "Lanes": lanes, "Fold": fold, "RtlDir": rtl_dir}

    def create_layer_class(self, layer_class: type) -> type:
        return Node

    def _lower(self, model: Any) -> None:
        from garnet_edge.conversion.firmware import build_firmware
        from garnet_edge.hardware.target import Target
        from garnet_edge.hls.project import ProjectSettings

        config = model.config.config
        _warn_of_unused(config["HLSConfig"])
        target = Target(part=config["Part"], clock_ns=config["ClockPeriod"], lanes=config["Lanes"], fold=config["Fold"])
        settings = ProjectSettings(
            config["ProjectName"],
            target,
            str(config["ClockUncertainty"]),
            config["Version"],
            config["WriterConfig"]["Namespace"],
        )
        model.firmware = build_firmware(
            config["KerasModel"], settings, config["InputData"], config["OutputPredictions"]
        )
        set_node_precisions(model)
        model.predict_with_saturation = partial(self.predict_with_saturation, model)

    def compile(self, model: Any) -> str:
        from garnet_edge.hls.simulator import Simulator

        model.simulator = Simulator(Path(model.config.get_output_dir()))
        return str(model.simulator.library)

    def predict(self, model: Any, inputs: Any) -> "np.ndarray | list[np.ndarray]":
        """Takes what the Keras model takes. Gives its one output, or a list in the order of `model.outputs`."""
        outputs = list(self.predict_with_saturation(model, inputs).outputs.values())
        return outputs[0] if len(outputs) == 1 else outputs

    def predict_with_saturation(self, model: Any, inputs: Any) -> "Prediction":
        """Takes what `predict` takes. Returns the outputs by name, and each event's saturation flags."""
        from garnet_edge.data.events import conform

        if not hasattr(model, "simulator"):
            raise RunError("Call compile() before predict().")
        graph = model.firmware.graph
        hits, counts = graph.pick_inputs(inputs)
        return model.simulator.predict_with_saturation(*conform(hits, counts, graph.capacity, graph.features))


def _warn_of_unused(hls_config: dict[str, Any]) -> None:
    groups = [hls_config["Model"], *hls_config.get("LayerName", {}).values(), *hls_config.get("LayerType", {}).values()]
    for group in groups:
        precision = group.get("Precision", {})
        precisions = set(precision.values()) if isinstance(precision, dict) else {precision}
        if group.get("ReuseFactor", 1) != 1 or precisions - {"auto", "fixed<16,6>"}:
            warnings.warn(
                f"The {BACKEND} back end does not use Precision or ReuseFactor: the model's quantizers set every "
                "width, and `lanes` or `fold` trades area for speed.",
                stacklevel=2,
            )
            return
