"""Which of a file's columns hold the features, the count, the targets and the shower labels."""

from collections.abc import Collection
from typing import NamedTuple

from garnet_edge.data.events import SHOWER
from garnet_edge.data.layout import Layout
from garnet_edge.data.names import create_missing_name_error, find_column, find_nearest_name, require_column
from garnet_edge.data.sources import Lists, Source
from garnet_edge.data.text_sources import Dat
from garnet_edge.errors import DataError

HITS, COUNT = "hits", "n_hits"
# An unused column whose name is this similar to that of a missing one indicates a typing error.
TYPING_ERROR_SIMILARITY = 0.8


class ColumnSelection(NamedTuple):
    """Names in the file. `columns` maps each target, and `shower`, to its column."""

    features: list[str]
    count_column: str | None
    columns: dict[str, str]


def _select_hits_array(source: Source) -> list[str]:
    hits = find_column(source.names, HITS)
    if hits is None:
        raise DataError(
            f"{create_missing_name_error('column', HITS, source.names)} "
            "Name the features in the config's data.features; `garnet-edge inspect` writes such a config."
        )
    if not isinstance(first := next(source.chunks([hits], 1))[hits], Lists) and first.ndim != 3:
        raise DataError(f"'hits' must have shape (events, hits, features), and has {source.shape(hits)}.")
    return [hits]


def _stands_in_for_features(source: Source, features: Collection[str], other_columns: list[str]) -> bool:
    """Whether the array `hits` is all that `features` can mean: no other column has a similar name, or their shape."""
    if not find_column(source.names, HITS) or any(find_column(source.names, name) for name in features):
        return False
    has_hit_column = any(max((source.shape(name) or ())[1:2], default=1) > 1 for name in other_columns)
    return not has_hit_column and not any(
        find_nearest_name(other_columns, name, TYPING_ERROR_SIMILARITY) for name in features
    )


def select_columns(
    source: Source, layout: Layout, targets: Collection[str], outputs: Collection[str], targets_optional: bool
) -> ColumnSelection:
    """Resolve the names in `layout`. A stated name that the file lacks is an error, and selects no other column.

    The exception is a file in garnet-edge's own form, such as a run's test events, which has the default names.
    With `targets_optional` a file may lack the truth. `outputs` are the model's, whether or not they are in `targets`.
    """
    names = source.names
    default_columns = {find_column(names, name) for name in (HITS, COUNT, SHOWER, *outputs)}
    target_columns = {find_column(names, name) for name in (layout.shower, *layout.targets.values())}
    other_columns = [name for name in names if name not in default_columns | target_columns]
    uses_hits = not layout.features or _stands_in_for_features(source, layout.features, other_columns)
    if uses_hits:
        features = _select_hits_array(source)
    else:
        features = [require_column(names, name, "data.features") for name in layout.features or ()]
    has_default_names = (
        uses_hits
        and not isinstance(source, Dat)
        and bool(layout.features or (targets_optional and default_columns >= set(names)))
    )

    def select(default: str, stated: str | None, setting: str, is_required: bool) -> str | None:
        found = find_column(names, stated or default)
        if found is None and stated:
            unused = [name for name in other_columns if name not in features]
            if find_nearest_name(unused, stated, TYPING_ERROR_SIMILARITY):
                raise create_missing_name_error("column", stated, names, setting)
            found = find_column(names, default) if has_default_names else None
        if found is None and is_required:
            raise create_missing_name_error("column", stated or default, names, setting)
        return found

    stated_names = layout.model_dump(include={"count", "shower"}, exclude_unset=True)
    is_padded = isinstance(source, Dat) or len(source.shape(features[0]) or ()) > 1
    count = select(COUNT, stated_names.get("count"), "data.count", is_padded or "count" in stated_names)
    columns = {
        name: select(name, layout.targets.get(name), f"data.targets.{name}", not targets_optional) for name in targets
    }
    needs_shower = layout.shower != SHOWER and not targets_optional
    columns[SHOWER] = select(SHOWER, stated_names.get("shower"), "data.shower", needs_shower)
    return ColumnSelection(features, count, {key: name for key, name in columns.items() if name})
