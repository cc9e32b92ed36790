"""A detector's cells, and showers placed in it."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from garnet_edge.simulation.geant4 import Shower
from garnet_edge.simulation.settings import Simulation

SYMMETRIES = 8


class Detector:
    """`cells` has a row for each cell: x, y and z of its centre, its width, its depth, and its layer.

    Where a shower's voxels land is one look-up in a map of cell numbers. The map is held in all 8 orientations and
    with a margin, so that turning and shifting a shower only adds an offset.
    """

    def __init__(self, settings: Simulation) -> None:
        block = settings.block
        self.columns = block.columns
        # Particles enter in the middle of any of this many voxels across, around the detector's centre.
        self.entries = 2 * max(int(settings.spread / block.voxel_width + 0.5), 1)
        self.side = block.columns + self.entries - 1
        depths = settings.layer_slices()
        self.layers = len(depths)
        # Slices behind the last layer go to one more layer, which has no cells.
        self._layer_of_slice = np.repeat(np.arange(self.layers + 1), [*depths, block.slices - sum(depths)])

        half = settings.columns // 2
        cell_map = np.full((self.layers + 1, self.side, self.side), -1, np.int32)
        rows: list[tuple[float, ...]] = []
        groups = [group for group in settings.layers for _ in range(group.count)]
        for layer, (group, back) in enumerate(zip(groups, np.cumsum(depths) * block.voxel_depth, strict=True)):
            for left, bottom, pitch in (
                (-half, -half, group.coarse),
                (-half, 0, group.coarse),
                (0, -half, group.coarse),
                (0, 0, group.fine),
            ):
                for x in range(left, left + half, pitch):
                    for y in range(bottom, bottom + half, pitch):
                        i, j = x + self.side // 2, y + self.side // 2
                        cell_map[layer, i : i + pitch, j : j + pitch] = len(rows)
                        across = (np.array([x + pitch / 2, y + pitch / 2, pitch]) * block.voxel_width).tolist()
                        rows.append((*across[:2], back - group.depth / 2, across[2], group.depth, layer))
        self.cells = np.array(rows, np.float32)
        cell_map[cell_map < 0] = len(rows)
        turns = [np.rot90(cell_map, turn, axes=(1, 2)) for turn in range(4)]
        self._maps = np.stack([*turns, *(turned.swapaxes(1, 2) for turned in turns)]).reshape(SYMMETRIES, -1)

    def project(self, shower: Shower) -> Shower:
        """A shower as places in the map, with the slices of each layer summed."""
        slices, x, y = np.unravel_index(shower.voxels, (len(self._layer_of_slice), self.columns, self.columns))
        places = (self._layer_of_slice[slices] * self.side + x) * self.side + y
        places, merged = np.unique(places, return_inverse=True)
        return Shower(places.astype(np.int32), np.bincount(merged, shower.deposits).astype(np.float32))

    def place(self, showers: Iterable[Shower], random: np.random.Generator) -> np.ndarray:
        """The GeV in each cell from projected showers, each turned and shifted at random."""
        places, deposits = zip(*showers, strict=True)
        x, y = random.integers(self.entries, size=(2, len(places)))
        offsets = random.integers(SYMMETRIES, size=len(places)) * self._maps.shape[1] + x * self.side + y
        cells = self._maps.take(np.concatenate(places) + offsets.repeat([len(each) for each in places]))
        return np.bincount(cells, np.concatenate(deposits), len(self.cells) + 1)[:-1]


detector_of = lru_cache(maxsize=1)(Detector)
