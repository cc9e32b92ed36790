"""A run's config: the YAML file, or a preset's name."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from garnet_edge.data.layout import Layout
from garnet_edge.errors import ConfigError
from garnet_edge.hardware.limits import Limits
from garnet_edge.hardware.target import Target
from garnet_edge.models.description import ModelDescription, Output
from garnet_edge.options import Precision
from garnet_edge.physics.settings import Trigger
from garnet_edge.search.settings import Search
from garnet_edge.settings import Settings, load_settings

PRESETS = Path(__file__).parent / "models" / "presets"
CONFIG = "config.yaml"


class Phase(Settings):
    """The learning rate falls to zero along a cosine. Training stops after `patience` epochs without a gain."""

    epochs: int = Field(50, ge=0, le=100_000)
    learning_rate: float = Field(1e-3, gt=0)
    patience: int = Field(20, ge=1)


class FineTuning(Phase):
    epochs: int = Field(20, ge=0, le=100_000)
    learning_rate: float = Field(3e-4, gt=0)


Share = Annotated[float, Field(gt=0, lt=1)]
Column = Annotated[int, Field(ge=0)]


class Training(Settings):
    seed: int = Field(0, ge=0, lt=2**31)
    batch_size: int = Field(64, ge=1)
    validation_share: Share = 0.15
    test_share: Share = 0.15
    mirror: tuple[Column, Column] | None = None
    remix: bool = False
    energy_gain: float | None = Field(None, ge=1, le=1000)
    float: Phase = Phase()
    quantized: FineTuning = FineTuning()

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.validation_share + self.test_share >= 1:
            raise ValueError("validation_share and test_share leave nothing to train on")
        if self.mirror and self.mirror[0] == self.mirror[1]:
            raise ValueError("mirror names two different columns")
        return self


class Budget(Limits):
    """What the firmware may take, and what quantization may cost against the float model, before `verify` fails."""

    auc_loss: float | None = Field(None, ge=0)
    accuracy_loss: float | None = Field(None, ge=0)
    response_rms_growth: float | None = Field(None, ge=0)
    # Omitted from dumps when unset, so that the digests in stored run and search directories stay valid.
    error_rms_growth: float | None = Field(None, ge=0, exclude_if=lambda value: value is None)
    output_deviation: float | None = Field(None, ge=0, exclude_if=lambda value: value is None)

    @property
    def tolerances(self) -> dict[str, float]:
        """The accuracy limits that the config states. `physics.accuracy` has the defaults of the others."""
        return self.model_dump(exclude=set(Limits.model_fields), exclude_none=True)


class RunSettings(Settings):
    """All but the model."""

    data: Layout = Layout()
    precision: Precision = Precision()
    training: Training = Training()
    hardware: Target = Target()
    budget: Budget = Budget()
    trigger: Trigger = Trigger()


class ImportSettings(RunSettings):
    """`outputs` are those that have a truth to be judged by, and `layers` override the precision, by name."""

    outputs: dict[str, Output] = Field(default_factory=dict)
    layers: dict[str, Precision] = Field(default_factory=dict)


class Config(RunSettings):
    model: ModelDescription
    search: Search = Search()

    @model_validator(mode="after")
    def _targets_are_outputs(self) -> Self:
        if unknown := self.data.targets.keys() - self.model.outputs.keys():
            raise ValueError(f"data.targets names '{min(unknown)}', which is not one of the model's outputs")
        return self

    @property
    def learns_widths(self) -> bool:
        """By default, if there is a limit on LUTs."""
        given = "learned" in self.precision.model_fields_set
        return self.precision.learned if given else self.budget.max_lut is not None

    @property
    def model_precision(self) -> Precision:
        """The precision of every layer that does not override it."""
        return self.precision.model_copy(update={"learned": self.learns_widths})


def preset_names() -> list[str]:
    return sorted(path.parent.name for path in PRESETS.glob(f"*/{CONFIG}"))


def find_config(source: str | Path) -> Path:
    """A preset's config, or else the file of that name."""
    if str(source).lower() in preset_names():
        return PRESETS / str(source).lower() / CONFIG
    if not Path(source).is_file():
        raise ConfigError(f"'{source}' is neither a config file nor a preset ({', '.join(preset_names())}).")
    return Path(source)


def load_config(source: str | Path) -> Config:
    return load_settings(Config, find_config(source))
