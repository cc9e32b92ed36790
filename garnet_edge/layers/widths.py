"""The tensors of a layer whose bit widths can be set one by one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Setting = Literal["inputs", "activations", "weights", "tables"]

# The width that stands for a base-2 potential in shift form.
SHIFT_FORM = 0


@dataclass(frozen=True)
class TensorWidth:
    """`setting` is the field of `Precision` that gives the width by default, and `choices` are in ascending order.

    `cost` is the relative hardware cost of one bit, for one hit if `per_hit` and otherwise for the event.
    """

    setting: Setting
    choices: range | tuple[int, ...]
    cost: float
    set_bits: Callable[[int], None]
    per_hit: bool = True


# Values pass between layers as float32, which holds 24 bits and a sign. Inputs always have a sign.
INPUT_WIDTHS, ACTIVATION_WIDTHS, TABLE_WIDTHS = range(2, 26), range(2, 25), range(3, 13)
KERNEL_WIDTHS, BIAS_WIDTHS = range(2, 21), range(2, 24)


def add_prefix(prefix: str, widths: dict[str, TensorWidth]) -> dict[str, TensorWidth]:
    return {f"{prefix}.{name}": width for name, width in widths.items()}
