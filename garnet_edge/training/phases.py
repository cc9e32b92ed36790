"""The two phases of training."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import keras
import numpy as np

from garnet_edge.budget.pressure import Pressure
from garnet_edge.config import Config
from garnet_edge.data.outliers import sample_with_extremes
from garnet_edge.data.splits import Splits, tasks_of
from garnet_edge.hardware.target import Target
from garnet_edge.layers.widths import SHIFT_FORM
from garnet_edge.models.build import build_model, build_quantized_model
from garnet_edge.models.graph import ModelGraph
from garnet_edge.precision.convertible import ensure_convertible
from garnet_edge.precision.search import list_automatic_tensors
from garnet_edge.precision.selection import AccuracyGoal, select_precision
from garnet_edge.progress import console
from garnet_edge.training.energy_scales import spread_energy_scales
from garnet_edge.training.trainer import Trainer
from garnet_edge.verify.accuracy import check_accuracy, find_saturated_events

# Fine-tuning does not recover more than this multiple of the allowance.
MAX_RECOVERABLE_COST = 30


def initialize_float_model(config: Config, splits: Splits) -> keras.Model:
    keras.utils.set_random_seed(config.training.seed)
    # An outlier among the validation events would decide which epoch is kept, so the scaling must know of it too.
    model = build_model(config, sample_with_extremes(splits.training, splits.validation), quantized=False)
    if config.training.energy_gain:
        spread_energy_scales(model, config, splits.training, config.training.energy_gain)
    return model


def train_float(config: Config, splits: Splits, checkpoint: Path) -> keras.Model:
    model = initialize_float_model(config, splits)
    Trainer(model, config, config.training.float, splits).fit("Float training", checkpoint)
    return model


def _get_accuracy_goal(config: Config) -> AccuracyGoal:
    return AccuracyGoal(tasks_of(config), config.budget.tolerances, config.model.energy_column)


def select_run_precision(
    config: Config, splits: Splits, reference: ModelGraph, quantized: ModelGraph, headroom: int = 0
) -> None:
    """Calibrate `quantized` on the training events, and choose its automatic widths on the validation events.

    Training events fill the sample if the validation events are few.
    """
    parts = (sample_with_extremes(part) for part in (splits.validation, splits.training))
    random = np.random.default_rng(config.training.seed)
    validation = sample_with_extremes(*(part.take(random.permutation(len(part))) for part in parts))
    goal, seed = _get_accuracy_goal(config), config.training.seed
    select_precision(reference, quantized, splits.training, validation, goal, config.hardware, headroom, seed)


def quantize(config: Config, splits: Splits, float_model: keras.Model) -> keras.Model:
    """Return the quantized model with the weights of `float_model`, ready for fine-tuning."""
    model = build_quantized_model(config, float_model)
    select_run_precision(config, splits, ModelGraph(float_model), ModelGraph(model))
    return model


@contextmanager
def guard_fine_tuning(config: Config, splits: Splits, reference: ModelGraph, quantized: ModelGraph) -> Iterator[None]:
    """Keep what the automatic widths promise while the block fine-tunes `quantized`.

    Fine-tuning minimizes the sum of all outputs' losses, and can trade one output's accuracy for another's. It is
    undone if it moves a metric past its allowance on the validation events, unless it has to meet a hardware budget.
    """
    tensors = list_automatic_tensors(quantized)
    if not tensors or not config.training.quantized.epochs:
        yield
        return
    events, objective = _get_accuracy_goal(config).build_objective(reference, quantized, splits.validation.sample())

    def measure_worst_metric() -> float:
        return objective.measure_metrics(quantized.predict(events.hits, events.counts)).max()

    initial_weights, initial_cost = quantized.model.get_weights(), measure_worst_metric()
    yield
    if not config.learns_widths and measure_worst_metric() > max(initial_cost, 1):
        console.print("Fine-tuning made an output less accurate on the validation events, so it is undone.")
        quantized.model.set_weights(initial_weights)
    ensure_convertible(quantized, tensors, config.hardware)


def _train_in_shift_form(
    config: Config, splits: Splits, reference: ModelGraph, quantized: ModelGraph, checkpoint: Path
) -> bool:
    """Fine-tune with the base-2 potentials as shifts, which need no multipliers, if the search had to make them tables.

    Return true if the result keeps the budget on the validation events beyond doubt. Otherwise restore `quantized`.
    """
    tensors = list_automatic_tensors(quantized)
    tables = [(tensor, tensor.bits) for tensor in tensors if SHIFT_FORM in tensor.width.choices and tensor.bits]
    if not tables or not config.training.quantized.epochs:
        return False
    initial_weights = quantized.model.get_weights()
    for tensor, _ in tables:
        tensor.set_bits(SHIFT_FORM)
    events, objective = _get_accuracy_goal(config).build_objective(reference, quantized, splits.validation.sample())
    if objective.measure_metrics(quantized.predict(events.hits, events.counts)).max() <= MAX_RECOVERABLE_COST:
        Trainer(quantized.model, config, config.training.quantized, splits).fit("Training with shifts", checkpoint)
        outputs = objective.reference, quantized.predict(events.hits, events.counts)
        checks = check_accuracy(config, quantized.outputs, events, find_saturated_events(quantized, events), *outputs)
        if all(check.is_certain for check in checks):
            ensure_convertible(quantized, tensors, config.hardware)
            return True
    for tensor, bits in tables:
        tensor.set_bits(bits)
    quantized.model.set_weights(initial_weights)
    return False


def train_quantized(
    config: Config, splits: Splits, float_model: keras.Model, target: Target, checkpoint: Path
) -> keras.Model:
    model = quantize(config, splits, float_model)
    phase, pressure = config.training.quantized, None
    if config.learns_widths and config.budget.limits:
        pressure = Pressure(model, target, config.budget, phase.epochs)
    graphs = ModelGraph(float_model), ModelGraph(model)
    if not _train_in_shift_form(config, splits, *graphs, checkpoint.with_stem(f"{checkpoint.stem}_shifts")):
        with guard_fine_tuning(config, splits, *graphs):
            Trainer(model, config, phase, splits, pressure).fit("Quantized training", checkpoint)
    return model
