"""The choices that layers offer. Configs, layers and hardware share them without importing Keras."""

import re
from typing import Any, Literal

from pydantic import Field, field_validator

from garnet_edge.settings import Settings

Activation = Literal["linear", "relu", "tanh", "sigmoid", "softmax"]
Aggregation = Literal["mean", "max"]
Pooling = Literal["mean", "min", "max", "sum"]
Reduction = Literal["sum", "min", "max"]
MeanOver = Literal["count", "capacity"]
Metric = Literal["euclidean", "l1"]
Potential = Literal["exp", "gaussian", "exp2", "gaussian2"]

QKERAS_ARGUMENTS = r"(\([\w\s.,='\"-]*\))?"
# QKeras calls whatever function such a string names, so only its weight quantizers are let through.
QKERAS_WEIGHTS = re.compile(f"(quantized_bits|quantized_linear|quantized_po2|ternary|binary){QKERAS_ARGUMENTS}")


class Precision(Settings):
    """How many bits a layer keeps, sign included. Where the binary point sits comes from the data.

    `shifts` is how often a base-2 potential halves before it is zero. `truncate` rounds down where there is no bias
    that rounding could share an adder with. `learned` widths begin at these.
    """

    inputs: int = Field(12, ge=2, le=24)
    activations: int = Field(8, ge=2, le=22)
    weights: int | str = 6
    tables: int = Field(8, ge=3, le=12)
    shifts: int = Field(6, ge=0, le=7)
    truncate: bool = False
    learned: bool = False

    def with_changes(self, changes: "Precision | None") -> "Precision":
        """Takes the fields that `changes` was given."""
        return self.model_copy(update=changes.model_dump(exclude_unset=True)) if changes else self

    @field_validator("weights", mode="before")
    @classmethod
    def _bits_or_quantizer(cls, weights: Any) -> int | str:
        if str(weights).isdecimal() and 2 <= int(weights) <= 16:
            return int(weights)
        if isinstance(weights, str) and QKERAS_WEIGHTS.fullmatch(weights):
            return weights
        raise ValueError("give 2 to 16 bits, or a QKeras weight quantizer as text, such as 'ternary(alpha=1)'")
