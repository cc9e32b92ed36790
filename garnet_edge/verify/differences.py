"""Where two engines part."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from garnet_edge.errors import RunError
from garnet_edge.fixed_point import FixedPoint


def _describe_event(index: int, event_names: Sequence[str] | None, first_event: int) -> str:
    return f"corner case '{event_names[index]}'" if event_names else f"event {first_event + index}"


@dataclass(frozen=True)
class Difference:
    layer: str
    event: int
    hit: int | None
    channel: int
    expected: float
    got: float

    def describe(self, event_names: Sequence[str] | None = None, first_event: int = 0) -> str:
        event = _describe_event(self.event, event_names, first_event)
        hit = "" if self.hit is None else f", hit {self.hit}"
        return (
            f"First difference: layer '{self.layer}', {event}{hit}, value {self.channel}: "
            f"Keras gives {self.expected!r}, the firmware {self.got!r}."
        )


def compare_flags(
    flag_name: str, expected: np.ndarray, actual: np.ndarray, event_names: Sequence[str] | None, first_event: int = 0
) -> tuple[int, str | None]:
    """Return the number of events whose flag differs, and a description of the first if there is one."""
    indices = np.flatnonzero(expected != actual).tolist()
    if not indices:
        return 0, None
    index = indices[0]
    return len(indices), (
        f"First difference: the {flag_name} of {_describe_event(index, event_names, first_event)}: "
        f"Keras gives {int(expected[index])}, the firmware {int(actual[index])}."
    )


def require_same_shapes(expected: dict[str, np.ndarray], got: dict[str, np.ndarray]) -> None:
    if {name: x.shape for name, x in expected.items()} != {name: x.shape for name, x in got.items()}:
        raise RunError("The firmware was made from a model with other layers. Convert the model again.")


def differing(expected: np.ndarray, got: np.ndarray, counts: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Which values are compared, and which of those are not equal.

    Without counts, all are compared. With them it is a layer inside the model, where the firmware neither clears
    the padding nor computes values that no output depends on (NaN in `got`).
    """
    compared = np.ones(got.shape, bool) if counts is None else ~np.isnan(got)
    if counts is not None and got.ndim == 3:
        compared &= (np.arange(got.shape[1]) < counts[:, None])[..., None]
    return compared, compared & (expected != got)


def differing_bits(expected: np.ndarray, got: np.ndarray, wrong: np.ndarray, formats: Sequence[FixedPoint]) -> int:
    """Counted in the firmware's formats. A wrong value counts once at least, even if its error lies outside them."""
    channels = np.nonzero(wrong)[-1]
    steps = np.array([form.step for form in formats])[channels]
    masks = np.array([2**form.width - 1 for form in formats])[channels]
    ours, theirs = (np.nan_to_num(values[wrong] / steps).astype(np.int64) for values in (expected, got))
    return int(np.maximum(np.bitwise_count((ours ^ theirs) & masks), 1).sum())


def first_difference(
    expected: dict[str, np.ndarray], got: dict[str, np.ndarray], counts: np.ndarray | None
) -> Difference | None:
    """The earliest layer that differs, at its earliest event."""
    for layer, values in expected.items():
        _, wrong = differing(values, got[layer], counts)
        if wrong.any():
            place = tuple(int(index) for index in np.argwhere(wrong)[0])
            hit = place[1] if len(place) == 3 else None
            return Difference(layer, place[0], hit, place[-1], float(values[place]), float(got[layer][place]))
    return None
