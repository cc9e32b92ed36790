"""The part, clock, and lanes or fold that a design is built for, and the design's name."""

import re
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from garnet_edge.hardware.fabric import AMD, ECP5, LOGIC_SHARE_OF_PERIOD, MARGIN_PS, Clocking
from garnet_edge.hardware.names import validate_identifier
from garnet_edge.settings import Caseless, Settings, fold_keys


class Device(NamedTuple):
    default_part: str
    lut: int
    ff: int
    dsp: int
    bram36: int


DEVICES = {
    "xcvu13p": Device("xcvu13p-flga2577-2-e", 1_728_000, 3_456_000, 12_288, 2688),
    "xcu250": Device("xcu250-figd2104-2L-e", 1_728_000, 3_456_000, 12_288, 2688),
    "xcu55c": Device("xcu55c-fsvh2892-2L-e", 1_303_680, 2_607_360, 9024, 2016),
    "xcvu9p": Device("xcvu9p-flga2104-2-e", 1_182_240, 2_364_480, 6840, 2160),
    "xcku115": Device("xcku115-flvb2104-2-i", 663_360, 1_326_720, 5520, 2160),
    "xczu9eg": Device("xczu9eg-ffvb1156-2-e", 274_080, 548_160, 2520, 912),
    "xck26": Device("xck26-sfvc784-2LV-c", 117_120, 234_240, 1248, 144),
    "xc7z020": Device("xc7z020clg400-1", 53_200, 106_400, 220, 140),
    "lfe5u-85f": Device("lfe5u-85f-8bg381", 83_640, 83_640, 156, 104),
    "lfe5u-45f": Device("lfe5u-45f-8bg381", 43_848, 43_848, 72, 54),
    "lfe5u-25f": Device("lfe5u-25f-8bg381", 24_288, 24_288, 28, 28),
}

AMD_PART = re.compile(r"x[acq][a-z0-9_]+(-[a-z0-9]+)+")
ECP5_PART = re.compile(r"lfe5u-(?P<size>25|45|85)f-(?P<speed>[678])bg(?P<balls>256|381|554|756)[ci]?")
MOST_LANES = 64
MOST_FOLD = 1024


class Target(Settings):
    part: Caseless[str] = "xcvu13p"
    clock_ns: float = Field(5.0, ge=0.5, le=1000)
    lanes: int = Field(4, ge=1, le=MOST_LANES)
    fold: int = Field(1, ge=1, le=MOST_FOLD)
    # Omitted from dumps when unset, because runs store digests of the dump.
    name: Annotated[str, AfterValidator(validate_identifier)] | None = Field(None, exclude_if=lambda name: name is None)

    @model_validator(mode="before")
    @classmethod
    def _one_lane_if_folded(cls, given: Any) -> Any:
        given = fold_keys(given)
        if isinstance(given, dict) and str(given.get("fold") or 1) != "1" and given.get("lanes") is None:
            return given | {"lanes": 1}
        return given

    @model_validator(mode="after")
    def _lanes_or_fold(self) -> Self:
        if self.fold > 1 and self.lanes > 1:
            raise ValueError("give lanes, for several hits in a cycle, or fold, for several cycles a hit, but not both")
        return self

    @field_validator("part")
    @classmethod
    def _known_or_complete(cls, part: str) -> str:
        if part not in DEVICES and not AMD_PART.fullmatch(part) and not ECP5_PART.fullmatch(part):
            raise ValueError(
                f"give a full name, such as xcku115-flvb2104-2-i or lfe5u-85f-6bg381, or one of {', '.join(DEVICES)}"
            )
        return re.sub(r"-\dlv?\b", lambda grade: grade[0].upper(), part)  # AMD writes speed grades as -2L.

    @property
    def device(self) -> Device | None:
        """None for a part whose size we do not know."""
        return next((device for name, device in DEVICES.items() if self.part.startswith(name)), None)

    @property
    def full_part(self) -> str:
        return DEVICES[self.part].default_part if self.part in DEVICES else self.part

    @property
    def family(self) -> str:
        """As Yosys names it."""
        if ECP5_PART.fullmatch(self.full_part):
            return "ecp5"
        if self.part[2] == "7":
            return "xc7"
        return "xcu" if re.match(r"x[cq][kv]u\d+(-|$)", self.part) else "xcup"

    @property
    def clocking(self) -> Clocking:
        return Clocking(
            ECP5 if self.family == "ecp5" else AMD, 1000 * self.clock_ns * LOGIC_SHARE_OF_PERIOD - MARGIN_PS
        )
