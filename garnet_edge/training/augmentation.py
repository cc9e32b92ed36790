"""More events from the symmetries of the detector."""

from typing import Any

import numpy as np

from garnet_edge.data.events import Events
from garnet_edge.training.symmetry import is_any_target_asymmetric

LARGEST_SHIFT = 0.25
LARGEST_WIDTH_RATIO = 1.25


def draw_symmetries(event_count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each event, the signs of the plane's two axes and whether the axes keep their order."""
    signs = random.choice(np.array([-1, 1], np.float32), (event_count, 1, 2))
    return signs, random.random((event_count, 1, 1)) < 0.5


def apply_symmetries(xp: Any, plane: Any, signs: Any, keeps_order: Any) -> Any:
    """Transform `plane`, [events, hits, 2], by the result of `draw_symmetries`. `xp` is NumPy or `jax.numpy`."""
    plane = plane * signs
    return xp.where(keeps_order, plane, plane[..., ::-1])


def mirror(hits: np.ndarray, columns: tuple[int, int], random: np.random.Generator) -> None:
    """Gives each event one of the square's 8 symmetries in the plane of two columns, in place."""
    hits[..., columns] = apply_symmetries(np, hits[..., columns], *draw_symmetries(len(hits), random))


def allows_mirroring(events: Events, columns: tuple[int, int], targets: list[str]) -> bool:
    """Whether the plane is centred and round, and its symmetries leave every target unchanged.

    A preset may be given a file whose columns mean something else, and mirroring those would spoil the training.
    """
    plane = np.where(events.real[..., None], events.hits[..., columns], 0)
    hits = plane[events.real]
    if not len(hits) or not (widths := hits.std(axis=0)).all():
        return False
    if (np.abs(hits.mean(axis=0)) > LARGEST_SHIFT * widths).any() or widths.max() > LARGEST_WIDTH_RATIO * widths.min():
        return False
    return not is_any_target_asymmetric(events, columns, targets)
