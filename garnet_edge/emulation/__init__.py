"""The firmware's bits without a C++ compiler: the lowered steps, operation by operation, on many hits at once."""

from typing import TYPE_CHECKING

from garnet_edge.emulation.emulator import Emulator
from garnet_edge.hardware.target import Target

if TYPE_CHECKING:
    import keras

__all__ = ["Emulator", "emulate"]


def emulate(model: "keras.Model", target: Target | None = None) -> Emulator:
    """Every target gives the same bits. It only picks the steps that they come from."""
    from garnet_edge.lowering.model import design_of
    from garnet_edge.models.graph import ModelGraph

    return Emulator(design_of(ModelGraph(model), target or Target()).netlist)
