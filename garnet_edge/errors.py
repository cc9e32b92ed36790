"""Errors that name a cause the user can mend. The CLI prints them without a traceback."""


class GarnetEdgeError(Exception):
    """Base of every error that is the user's to mend."""


class ConfigError(GarnetEdgeError, ValueError):
    """A config or a conversion setting is wrong."""


class DataError(GarnetEdgeError, ValueError):
    """Events cannot be read, or do not fit the model."""


class ModelError(GarnetEdgeError, ValueError):
    """A model's file cannot be read, or holds what we do not take."""


class RunError(GarnetEdgeError):
    """A run folder is missing, unfinished or in the way."""


class TrainingError(GarnetEdgeError):
    """Training cannot go on."""


class CompilerError(GarnetEdgeError):
    """The C++ compiler is missing or failed."""


class ToolError(GarnetEdgeError):
    """Verilator, Yosys, nextpnr or a vendor's tool is missing or failed."""


class FirmwareError(GarnetEdgeError):
    """The Verilog lost an event, mixed events up, or stopped."""


class InexactError(GarnetEdgeError, ValueError):
    """Some arithmetic has no exact firmware. Lowering adds the layer's name."""


class WidthError(InexactError):
    """Some arithmetic needs more bits than Keras computes it in."""


class ConversionError(GarnetEdgeError, ValueError):
    """A layer is refused. `needs_fewer_bits` is true if narrower tensors could convert."""

    def __init__(self, layer: str, reason: str, needs_fewer_bits: bool = False) -> None:
        super().__init__(f"Cannot convert layer '{layer}': {reason}")
        self.layer, self.needs_fewer_bits = layer, needs_fewer_bits


class SimulationError(GarnetEdgeError):
    """Geant4 is missing or failed."""


class ClusterError(GarnetEdgeError):
    """The scheduler does not answer, or its workers cannot do the work."""
