"""What can be set about a simulation. Lengths are in cm and energies in GeV, but where a name says voxels."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from garnet_edge.settings import Positive, Settings

MOST_VOXELS = 2**26

Count = Annotated[int, Field(ge=1)]
Geant4Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_+-]+$")]


def _whole(length: float, unit: float, what: str) -> int:
    if abs(length / unit - round(length / unit)) > 1e-9:
        raise ValueError(f"{what} must be a whole number of {unit:g} cm")
    return round(length / unit)


class Block(Settings):
    """The absorber that Geant4 sees. Particles enter at the centre of its front face, in the middle of a voxel."""

    material: Geant4Name = "G4_W"
    physics_list: Geant4Name = "FTFP_BERT"
    range_cut: Positive = 0.2
    width: Positive = 60
    depth: Positive = 200
    voxel_width: Positive = 0.75
    voxel_depth: Positive = 1
    # Below 10 keV lie two thirds of a pion's voxels, and a thousandth of its energy.
    least_deposit: float = Field(1e-5, ge=0)

    @property
    def columns(self) -> int:
        """Odd, with one voxel more than the width: on a voxel's edge, a shower would often be split between cells."""
        return 2 * _whole(self.width, 2 * self.voxel_width, "the block's width") + 1

    @property
    def slices(self) -> int:
        return _whole(self.depth, self.voxel_depth, "the block's depth")

    @model_validator(mode="after")
    def _of_usable_size(self) -> Self:
        if self.columns**2 * self.slices > MOST_VOXELS:
            raise ValueError(f"the block has more than {MOST_VOXELS} voxels")
        return self


class Layers(Settings):
    """`count` layers alike. Cells are `fine` voxels wide where x > 0 and y > 0, and `coarse` elsewhere."""

    count: Count
    depth: Positive
    fine: Count
    coarse: Count


class PileUp(Settings):
    """A Poisson number of particles, each of (Landau + shift) * scale: drawn again above `highest`, nothing below 0."""

    mean: float = Field(40, ge=0, le=1000)
    photon_share: float = Field(1 / 3, ge=0, le=1)
    shift: float = Field(0.6, ge=0)
    scale: Positive = 0.5
    highest: Positive = 20
    showers: int = Field(2000, ge=1, le=100_000)


class Simulation(Settings):
    block: Block = Block()
    energies: tuple[Positive, Positive] = (10, 100)
    width: Positive
    layers: tuple[Layers, ...] = Field(min_length=1)
    # Particles enter within this distance of the centre, in x and in y.
    spread: float = Field(ge=0)
    threshold: float = Field(ge=0)

    @property
    def columns(self) -> int:
        return 2 * _whole(self.width, 2 * self.block.voxel_width, "the detector's width")

    def layer_slices(self) -> list[int]:
        """Each layer's depth in voxels, front to back."""
        return [
            _whole(it.depth, self.block.voxel_depth, "a layer's depth") for it in self.layers for _ in range(it.count)
        ]

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.energies[0] > self.energies[1]:
            raise ValueError("energies are the lowest, then the highest")
        if sum(it.count * it.depth for it in self.layers) > self.block.depth + 1e-9 or not self.layer_slices():
            raise ValueError("the layers are deeper than the block")
        if self.width > self.block.width or self.spread > self.width / 2:
            raise ValueError("the detector must lie within the block, and the spread within the detector")
        for pitch in (pitch for it in self.layers for pitch in (it.fine, it.coarse)):
            if self.columns // 2 % pitch:
                raise ValueError(f"cells of {pitch} voxels do not fill a quadrant of {self.columns // 2}")
        return self


class Clusters(Simulation):
    """An electron or a pion in pile-up: the cells above `threshold` within `radius` of the hottest, across z."""

    width: Positive = 36
    layers: tuple[Layers, ...] = Field(
        (Layers(count=25, depth=1, fine=3, coarse=6), Layers(count=25, depth=7, fine=4, coarse=8)), min_length=1
    )
    spread: float = Field(10, ge=0)
    threshold: float = Field(0.12, ge=0)
    radius: Positive = 6.4
    capacity: int = Field(128, ge=1, le=4096)
    pile_up: PileUp = PileUp()


TWO_SHOWER_LAYERS = tuple(
    Layers(count=count, depth=10, fine=fine, coarse=coarse)
    for count, fine, coarse in ((4, 2, 4), (4, 2, 5), (2, 2, 10), (2, 4, 4), (3, 4, 5), (3, 4, 10), (2, 5, 10))
)


class TwoShowers(Simulation):
    """Two pions, and each cell's share of either. A pion's deposits under `threshold` are zero."""

    width: Positive = 30
    layers: tuple[Layers, ...] = Field(TWO_SHOWER_LAYERS, min_length=1)
    spread: float = Field(5.25, ge=0)
    threshold: float = Field(0.001, ge=0)


class Pions(TwoShowers):
    """The same pions, one in each row."""


DataSet = Literal["clusters", "two-showers", "pions"]
SETTINGS: dict[DataSet, type[Clusters | TwoShowers]] = {"clusters": Clusters, "two-showers": TwoShowers, "pions": Pions}
