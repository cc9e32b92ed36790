"""What a file holds, and a config to begin with."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from garnet_edge.data.events import SHOWER, numeric
from garnet_edge.data.files import ROWS_PER_CHUNK, open_source, reading, rows_are_hits
from garnet_edge.data.layout import Layout
from garnet_edge.data.names import find_column, format_names, normalize_column_name, require_column
from garnet_edge.data.rows import by_event, one_for_each
from garnet_edge.data.sources import Chunk, Column, Hdf5, Lists, Root, Source
from garnet_edge.data.text_sources import Csv, Dat
from garnet_edge.errors import DataError
from garnet_edge.fixed_point import index_bits
from garnet_edge.models.description import MOST_HITS, RESERVED

EVENTS_PER_CHUNK = 1024
USUAL_EVENT_NAMES = ("event", "event_id", "eventid", "event_number", "eventnumber", "evt", "entry")
USUAL_COUNT_NAMES = ("n_hits", "nhits", "nhit", "num_hits", "numhits", "n_cells", "ncells", "count")
# In the words of a column's name, as `_is_energy_name` joins them.
ENERGY = re.compile(r"(^|_)(e|e_?t|p_?t|edep|[a-z]*energy|energies)(_dep|_deposit|_deposited)?(_[kmgt]_?e_?v)?$")
NOT_ENERGY = re.compile(r"(^|_)(err|error|sigma|unc|d|delta|is|has|n|num|inv|inverse|over)_")
SHARE_OF_EVENTS_WHOLE = 0.99
GENERATED_LAYER_NAME = r"raw_hits|garnet_[12]|.*_(inputs|unscaled)"
PLACEHOLDER_OUTPUT = "name_a_column_here"


@dataclass
class Summary:
    """Of a column. `per_hit` is false while every event has had a single value."""

    per_hit: bool = False
    width: int = 1
    lowest: float = np.inf
    highest: float = -np.inf
    not_finite: int = 0
    # Where a row is a hit, an event's value may be blank in all its rows but the first.
    lacks_event_value: bool = False
    whole_numbers: bool = True
    lengths: list[np.ndarray] = field(default_factory=list)

    def add(self, column: Column, counts: np.ndarray | None, grouped: bool) -> None:
        if isinstance(column, Lists):
            values, lengths = column
            self.per_hit |= not grouped or not one_for_each(column)[1].all()
        elif column.ndim == 1 or column.shape[1:] == (1,):
            values, lengths = column, np.ones(len(column), int)
        else:
            lengths = np.full(len(column), column.shape[1]) if counts is None else np.minimum(counts, column.shape[1])
            values, self.per_hit = column[np.arange(column.shape[1]) < lengths[:, None]], True
        event_values = values[np.cumsum(lengths) - lengths] if grouped else values
        self.lacks_event_value |= not np.isfinite(event_values).all()
        finite = values[np.isfinite(values)].astype(float)
        self.width, self.not_finite = int(np.prod(values.shape[1:])), self.not_finite + values.size - finite.size
        self.lowest, self.highest = finite.min(initial=self.lowest), finite.max(initial=self.highest)
        self.whole_numbers &= bool((finite == np.round(finite)).all())
        self.lengths.append(lengths)

    @property
    def task(self) -> str | None:
        if self.per_hit or self.lacks_event_value or self.lowest == self.highest:
            return None
        if self.whole_numbers:  # Others are more likely to be numbers of runs or particles than quantities.
            return "classification" if (self.lowest, self.highest) == (0, 1) else None
        return "regression" if self.lowest > 0 else "value"


def _is_energy_name(name: str) -> bool:
    words = "_".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)).lower()
    return bool(ENERGY.search(words)) and not NOT_ENERGY.search(words)


@dataclass(frozen=True)
class Survey:
    """`columns` are those that hold numbers, and `layout` has the settings that the file needs.

    `text_columns` are left out for holding more than numbers. `refusal` is why `run` would refuse the config.
    """

    columns: dict[str, Summary]
    features: list[str]
    counts: np.ndarray
    layout: dict[str, Any]
    text_columns: list[str] = field(default_factory=list)
    refusal: str | None = None

    def _find_energy_feature(self) -> str | None:
        """The first feature with an energy's name that is neither constant nor a flag."""
        for name in filter(_is_energy_name, self.features):
            summary = self.columns[name]
            is_flag = summary.whole_numbers and summary.highest <= 1
            if summary.width == 1 and summary.lowest < summary.highest and not is_flag:
                return name
        return None

    def _outputs(self) -> dict[str, tuple[str, str]]:
        """Each one's column and task, by a name that a config takes."""
        outputs: dict[str, tuple[str, str]] = {}
        for column, summary in self.columns.items():
            name = "_".join(re.findall("[A-Za-z0-9]+", column))[:90] or "target"
            if summary.task and column not in self.layout.values() and name.lower() not in RESERVED:
                taken = name.lower() in map(str.lower, outputs) or re.fullmatch(GENERATED_LAYER_NAME, name)
                outputs[f"{name}_{len(outputs)}" if taken else name] = column, summary.task
        return outputs

    def config(self) -> dict[str, Any]:
        outputs, data = self._outputs(), dict(self.layout)
        # Without an energy to rank by, no hit may be dropped.
        energy = self._find_energy_feature()
        hit_count = np.quantile(self.counts, SHARE_OF_EVENTS_WHOLE) if energy else self.counts.max()
        capacity = min(2 ** index_bits(max(int(hit_count), 2)), MOST_HITS)
        if energy and self.counts.max() > capacity:
            data["keep_top"] = energy
        if renamed := {name: column for name, (column, _) in outputs.items() if name != column}:
            data["targets"] = renamed
        garnet = {"type": "garnet", "aggregators": 4, "features": 8, "units": 16, "potential": "exp2"}
        garnet |= {"aggregations": "mean", "mean_over": "capacity", "activation": "relu"}
        tasks = {name: {"task": task} for name, (_, task) in outputs.items()}
        return {
            "data": data,
            "model": {
                "capacity": capacity,
                "layers": [garnet, garnet | {"collapse": True}],
                "outputs": tasks or {PLACEHOLDER_OUTPUT: {"task": "classification"}},
            },
            "training": {"float": {"epochs": 50, "learning_rate": 0.005}},
        }


def _holds_numbers(source: Source, name: str) -> bool:
    try:
        first = next(source.chunks([name], EVENTS_PER_CHUNK))[name]
    except DataError:
        if isinstance(source, Csv | Dat):  # Their errors are about the file, and not about one column's type.
            raise
        return False
    return (first.values if isinstance(first, Lists) else first).dtype.kind in "biuf"


def _select_aligned_columns(source: Source, names: list[str], stated_features: list[str]) -> list[str]:
    """Those of `names` with as many rows as the hits. Others hold metadata, such as bin edges."""
    shapes = {name: source.shape(name) or (0,) for name in names}
    reference = stated_features[0] if stated_features else find_column(names, "hits")
    padded_shapes = [shape for shape in shapes.values() if len(shape) > 1]
    frequencies = Counter(shape[0] for shape in shapes.values())
    candidates = [shapes[reference]] if reference else padded_shapes or list(shapes.values())
    row_count = max((shape[0] for shape in candidates), key=frequencies.__getitem__)
    return [name for name in names if shapes[name][0] == row_count or name in stated_features]


def _summarize_columns(source: Source, names: list[str], count: str | None, event: str | None) -> dict[str, Summary]:
    chunks: Iterator[Chunk] = source.chunks(names, EVENTS_PER_CHUNK)
    if event:
        chunks = by_event(source.chunks(list(dict.fromkeys([*names, event])), ROWS_PER_CHUNK), event, ())
    columns = {name: Summary() for name in names if name != event}
    for chunk in chunks:
        counts = np.asarray(chunk[count]).ravel() if count and not event else None
        for name, summary in columns.items():
            values = chunk[name]
            numeric(name, values.values if isinstance(values, Lists) else values)
            summary.add(values, counts, grouped=bool(event))
    return columns


def _mark_hidden_features(columns: dict[str, Summary], excluded: tuple[str | None, ...]) -> None:
    """Where a row is a hit, a feature that never varies within an event looks like a value of the event.

    A constant column is a feature if it is blank in as many rows as a known feature, since an event without hits has
    blank features. If every event has one row, each column that is no classification is a feature.
    """
    blank_counts = {summary.not_finite for summary in columns.values() if summary.per_hit}
    for summary in (summary for name, summary in columns.items() if name not in excluded):
        if all((lengths == 1).all() for lengths in summary.lengths):
            summary.per_hit = summary.task != "classification"
        elif summary.lowest == summary.highest and summary.not_finite in blank_counts:
            summary.per_hit = True


def survey(path: Path, given: Layout) -> Survey:
    """Reads the whole file, a chunk at a time."""
    with reading(path):
        source = open_source(path, given)
        if given.tree and not isinstance(source, Root | Hdf5):
            raise DataError(f"it has no tree '{given.tree}'. --tree is for ROOT and HDF5 files.")
        if "event" in given.model_fields_set:
            event: str | None = require_column(source.names, given.event, "--event")
        else:
            event = find_column(source.names, *USUAL_EVENT_NAMES)
        if isinstance(source, Csv):
            source.identifiers = {normalize_column_name(event or given.event)}
        # The features of a .dat file are no columns: only their number matters.
        named_columns = () if isinstance(source, Dat) else given.features or ()
        stated_features = [require_column(source.names, name, "--features") for name in named_columns]
        names = [name for name in source.names if name in stated_features or (name and _holds_numbers(source, name))]
        if not names:
            raise DataError(f"it has no column of numbers. It has: {format_names(source.names)}.")
        text_columns = [name for name in source.names if name and name not in (*names, event)]
        names = _select_aligned_columns(source, names, stated_features)
        count = find_column(names, *USUAL_COUNT_NAMES)
        if not all(rows_are_hits(source, name) for name in stated_features or names):
            event = None
        elif event is None:
            raise DataError(
                f"its rows seem to be hits. Say with --event which of {format_names(source.names)} is the event."
            )
        else:
            names = [name for name in names if name in stated_features or rows_are_hits(source, name)]
        columns = _summarize_columns(source, names, count, event)
        if event in stated_features:
            raise DataError(f"--features names '{event}', which is the column that tells the events apart.")

        for name in stated_features:
            columns[name].per_hit = True
        if event and not stated_features:
            _mark_hidden_features(columns, (count, find_column(names, SHOWER)))
        features = stated_features or [name for name, summary in columns.items() if summary.per_hit]
        lengths = {name: np.concatenate(columns[name].lengths) for name in features}
        hits_array = None if stated_features else find_column(features, "hits")
        if not features or not len(hit_counts := lengths[hits_array or features[0]]):
            raise DataError("it has no events, or no column with a value for each hit.")
        if hits_array:
            features = [hits_array]
        elif not stated_features:
            features = [name for name in features if np.array_equal(lengths[name], hit_counts)]
    layout = {
        "features": list(given.features or ()) if isinstance(source, Dat) else None if hits_array else features,
        "count": count if count != "n_hits" else None,
        "event": event,
        "tree": given.tree,
    }
    layout = {name: value for name, value in layout.items() if value}
    return Survey(columns, features, hit_counts.astype(int), layout, text_columns)
