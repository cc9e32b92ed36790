"""What `verify` finds, as it is stored and reported."""

from pydantic import BaseModel

from garnet_edge.physics.accuracy import AccuracyCheck
from garnet_edge.physics.figures import Figures


class Deviation(BaseModel):
    """Of the quantized model's values from the float model's, over real hits."""

    rms: float
    largest: float
    float_rms: float


class ValueRange(BaseModel):
    """Of one rounding, over all its channels. Each is `saturated` against a type of its own."""

    widest_type: str
    low: float
    high: float
    lowest: float = 0
    highest: float = 0
    saturated: int = 0


class Proof(BaseModel):
    events: int
    corner_cases: list[str]
    values_checked: int
    values_differing: int
    bits_differing: int
    first_difference: str | None
    hits: int
    saturated_inputs: list[int]
    # None in a result that was stored before these were counted.
    saturated_output_events: int | None = None
    layer_deviations: dict[str, Deviation]
    output_deviations: dict[str, Deviation]
    ranges: dict[str, ValueRange]
    range_events: int


class RtlProof(BaseModel):
    """The cycles are counted in simulation, and are None if that failed."""

    tool: str
    model_hash: str
    events: int
    bits_differing: int = 0
    first_difference: str | None = None
    saturated_events: int = 0
    latency_cycles: int | None = None
    interval_cycles: int | None = None


class Verification(BaseModel):
    """`subject` is a digest of the models, the firmware and the config, so that an outdated result is known."""

    subject: str
    data: str
    # None if the events do not say which showers they are made from.
    showers: int | None
    proof: Proof
    # None if the Verilog was not simulated.
    rtl: RtlProof | None = None
    physics: dict[str, Figures]
    # Empty in a result that version 0.1.0 stored.
    accuracy: list[AccuracyCheck] = []

    @property
    def over_budget(self) -> list[str]:
        return [check.message for check in self.accuracy if not check.passed]

    @property
    def differences(self) -> list[str]:
        return [proof.first_difference for proof in (self.proof, self.rtl) if proof and proof.first_difference]

    @property
    def passed(self) -> bool:
        return not self.differences and not self.over_budget
