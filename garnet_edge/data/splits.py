"""Training, validation and test events that share no shower."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from garnet_edge.config import Config
from garnet_edge.data.class_balance import spread_classes
from garnet_edge.data.events import PER_HIT, Events
from garnet_edge.data.files import SAMPLES, Files, listed, read_events, read_showers
from garnet_edge.data.showers import Mixer
from garnet_edge.errors import DataError
from garnet_edge.progress import console

# Apart from the training seed, so that runs with different seeds are judged on the same events.
SPLIT_SEED = 0
MIXED_SAMPLE, MOST_MIXED_EVENTS = 256, 5000
TOO_FEW = "{} showers are too few to keep training, validation and test events apart."

CLUSTERS = ("clusters_train.npz", "clusters_test.npz")
TWO_SHOWERS = ("pions_train.npz", "two_showers_test.npz")


@dataclass(frozen=True)
class Splits:
    """With a `mixer`, each epoch has new events, and `training` is only a sample of them."""

    training: Events
    validation: Events
    test: Events
    mixer: Mixer | None = None
    # The user's files that were read: none for the embedded sample.
    files: tuple[Path, ...] = ()

    @property
    def events_per_epoch(self) -> int:
        return self.mixer.size if self.mixer else len(self.training)

    def digest(self) -> str:
        digest = hashlib.sha256(self.mixer.showers.deposits.tobytes() if self.mixer else b"")
        for events in (self.training, self.validation, self.test):
            for values in (events.hits, events.counts, *events.columns.values()):
                digest.update(np.ascontiguousarray(values).view(np.uint8).data if values.size else b"")
        return digest.hexdigest()


def _parts(showers: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """The part that each label belongs to: 0 for the rest, then one for each share of the showers."""
    labels, numbers = np.unique(showers, return_inverse=True)
    sizes = [max(round(share * len(labels)), 1) for share in shares]
    if sum(sizes) >= len(labels):
        raise DataError(TOO_FEW.format(len(labels)))
    part_of_shower = np.repeat(np.arange(len(sizes) + 1), [len(labels) - sum(sizes), *sizes])
    return np.random.default_rng(SPLIT_SEED).permutation(part_of_shower)[numbers]


def _require_events(parts: list[Events], showers: np.ndarray) -> list[Events]:
    if not all(len(part) for part in parts):
        raise DataError(TOO_FEW.format(len(np.unique(showers))))
    return parts


def split_by_shower(
    events: Events, shares: Sequence[float], class_columns: Mapping[str, str] | None = None
) -> list[Events]:
    """The rest, then a part for each share of the showers. An event with showers in different parts is left out.

    Every part gets both classes of each target in `class_columns`, which maps it to its column in the file.
    """
    parts, random = _parts(events.showers, shares), np.random.default_rng(SPLIT_SEED)
    parts = spread_classes(events, parts, len(shares) + 1, class_columns or {}, random).reshape(len(events), -1)
    if mixed := int((np.ptp(parts, axis=1) > 0).sum()):
        console.print(f"{mixed:,} events have showers on both sides of the split, and are left out.")
    split = [events.take((parts == part).all(axis=1)) for part in range(len(shares) + 1)]
    return _require_events(split, events.showers)


def _split_and_mix(whole: Mixer, shares: Sequence[float]) -> tuple[list[Events], Mixer]:
    labels = whole.showers.labels
    parts = _parts(labels, shares)
    mixers = [replace(whole, showers=whole.showers.take(parts == part)) for part in range(len(shares) + 1)]
    random, limits = np.random.default_rng(SPLIT_SEED), [MIXED_SAMPLE, *[MOST_MIXED_EVENTS] * len(shares)]
    split = [mixer.overlay(mixer.draw(random)[:limit]) for mixer, limit in zip(mixers, limits, strict=True)]
    return _require_events(split, labels), mixers[0]


def tasks_of(config: Config) -> dict[str, str]:
    """Each output's task, with `PER_HIT` after it if that is not implied."""
    outputs = config.model.outputs.items()
    return {name: it.task + PER_HIT * (it.per_hit and it.task != "fractions") for name, it in outputs}


def _read(config: Config, path: Files, features: int | None = None) -> Events:
    events = read_events(path, config.model.capacity, features, tasks_of(config), layout=config.data)
    _require_columns(config, path, events.hits.shape[2])
    return events


def _require_columns(config: Config, path: Files, features: int) -> None:
    columns = (*(config.training.mirror or ()), config.trigger.noise_column, config.model.energy_column)
    if not all(-features <= column < features for column in columns):
        raise DataError(
            f"{listed(path)[0]}: training.mirror, trigger.noise_column or model.energy_column names a column past its "
            f"{features} features."
        )


def _split(
    config: Config, path: Files, shares: Sequence[float], features: int | None = None
) -> tuple[list[Events], Mixer | None]:
    model = config.model
    if model.imported or list(tasks_of(config).values()) != ["fractions"]:
        classifiers = (name for name, output in model.outputs.items() if output.task == "classification")
        class_columns = {name: config.data.targets.get(name, name) for name in classifiers}
        return split_by_shower(_read(config, path, features), shares, class_columns), None
    (target,) = model.outputs
    if showers := read_showers(path, model.capacity, config.data):
        _require_columns(config, path, showers.cells.shape[1] + 1)
        return _split_and_mix(Mixer(showers, target, model.energy_column, model.capacity), shares)
    events = _read(config, path)
    if config.training.remix:
        if mixer := Mixer.of(events, target, model.energy_column):
            return _split_and_mix(mixer, shares)
        console.print("The events are not sums of showers on the same cells, so they are not remixed.")
    return split_by_shower(events, shares), None


def load_splits(config: Config, path: Files | None, features: int | None = None) -> Splits:
    """A user's files are cut in three. The embedded samples have their test showers in files of their own."""
    training = config.training
    if path:
        (rest, validation, test), mixer = _split(
            config, path, [training.validation_share, training.test_share], features
        )
        return Splits(rest, validation, test, mixer, tuple(listed(path)))
    if config.data.features:
        raise DataError("The config names the columns of your own files. Give them with --data.")
    for_training, for_tests = TWO_SHOWERS if "fractions" in tasks_of(config).values() else CLUSTERS
    (rest, validation), mixer = _split(config, SAMPLES / for_training, [training.validation_share])
    return Splits(rest, validation, _read(config, SAMPLES / for_tests), mixer)
