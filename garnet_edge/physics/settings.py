"""The `trigger` section of a config: the working points that the report shows."""

from typing import Annotated, Literal

from pydantic import Field

from garnet_edge.settings import Positive, Settings


class Trigger(Settings):
    # The label of the events to keep. A rejection of 10 keeps one in 10 of the others.
    signal: Literal[0, 1] = 1
    rejections: tuple[Annotated[float, Field(gt=1)], ...] = Field((10, 100), min_length=1, max_length=8)
    # Cuts on regression outputs; by default the quartiles of the true values.
    thresholds: tuple[Positive, ...] | None = Field(None, min_length=1, max_length=8)
    # Gaussian widths, added to one feature of every hit; by default shares of that feature's median size.
    noise_column: int = -1
    noise: tuple[Positive, ...] | None = Field(None, max_length=8)
    dead_cells: tuple[Annotated[float, Field(gt=0, le=1)], ...] = Field((0.01, 0.05, 0.2), max_length=8)
