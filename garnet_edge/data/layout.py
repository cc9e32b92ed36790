"""The `data` section of a config: which columns of a user's files mean what."""

from typing import Self

from pydantic import Field, model_validator

from garnet_edge.models.description import OneOrMore
from garnet_edge.settings import Settings

MOST_FEATURES = 1024


class Layout(Settings):
    # Columns with a value for each hit. Without them, a file has the array `hits`.
    features: OneOrMore[str] | None = Field(None, max_length=MOST_FEATURES)
    count: str = "n_hits"
    # Where a row is a hit: the column that tells the events apart.
    event: str = "event"
    shower: str = "shower"
    # An output's column, if that has another name.
    targets: dict[str, str] = Field(default_factory=dict)
    # A ROOT file's tree, or an HDF5 file's group.
    tree: str | None = None
    # The feature, by name or place, whose largest values decide which hits stay when there are too many.
    keep_top: int | str | None = None
    # In a .dat file: what follows the hits on a line.
    after_hits: OneOrMore[str] | None = None

    @property
    def ranking_feature(self) -> int | None:
        if isinstance(self.keep_top, str):
            return [name.lower() for name in self.features or ()].index(self.keep_top.lower())
        return self.keep_top

    @model_validator(mode="after")
    def _keeps_by_a_feature(self) -> Self:
        if isinstance(self.keep_top, str) and self.keep_top.lower() not in map(str.lower, self.features or ()):
            raise ValueError("keep_top must be one of the features, or a feature's place counted from 0")
        return self
