"""The `search` section of a config."""

from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field

from garnet_edge.hardware.target import MOST_LANES
from garnet_edge.models.description import MOST_LAYERS, OneOrMore, Size
from garnet_edge.options import Potential
from garnet_edge.settings import Caseless, Settings

MOST_TRIALS = 10_000

T = TypeVar("T")
Choices = Annotated[OneOrMore[T], BeforeValidator(lambda given: [given] if isinstance(given, int | float) else given)]


class Space(Settings):
    """What to vary. The rest stays as the config has it."""

    width: Choices[Annotated[float, Field(gt=0, le=64)]] | None = None
    depth: Choices[Annotated[int, Field(ge=1, le=MOST_LAYERS)]] | None = None
    aggregators: Choices[Size] | None = None
    dimensions: Choices[Size] | None = None
    neighbours: Choices[Size] | None = None
    potential: Choices[Caseless[Potential]] | None = None
    activation_bits: Choices[Annotated[int, Field(ge=2, le=22)]] | None = None
    weight_bits: Choices[Annotated[int, Field(ge=2, le=16)]] | None = None
    lanes: Choices[Annotated[int, Field(ge=1, le=MOST_LANES)]] | None = None
    max_lut: Choices[Annotated[int, Field(ge=1)]] | None = None


class Search(Space):
    """A trial is drawn from the results of all but the `at_once` - 1 before it, so that many can run together."""

    trials: int = Field(24, ge=1, le=MOST_TRIALS)
    at_once: int = Field(8, ge=1, le=MOST_TRIALS)
    seed: int = Field(0, ge=0, lt=2**31)

    @property
    def stated(self) -> dict[str, Any]:
        return self.model_dump(include=set(Space.model_fields), exclude_none=True)
