import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from garnet_edge.data.events import Events
from garnet_edge.data.splits import split_by_shower
from garnet_edge.errors import DataError

SHARES = (0.15, 0.15)


def has_both_classes(events):
    return set(events.real_values("label").ravel()) == {0, 1}


@settings(max_examples=150)
@given(st.integers(6, 90), st.integers(0, 6), st.integers(1, 3), st.booleans(), st.integers(0, 99))
def test_every_part_has_both_classes_or_the_error_gives_the_counts(
    shower_count, rare_count, events_per_shower, per_hit, seed
):
    showers = np.arange(shower_count).repeat(events_per_shower)
    labels = np.random.default_rng(seed).permutation(np.arange(len(showers)) < rare_count).astype(float)
    # The padding holds the rare class, and must not count.
    column = np.stack([labels, np.ones_like(labels)], axis=1)[..., None] if per_hit else labels
    events = Events(np.zeros((len(labels), 2, 1)), np.ones(len(labels), int), {"label": column, "shower": showers})
    if min(len(set(showers[labels == label])) for label in (0, 1)) < 3:
        with pytest.raises(DataError, match=f"'truth' has {len(labels) - rare_count} .* and {rare_count} events"):
            split_by_shower(events, SHARES, {"label": "truth"})
        return
    parts, unbalanced = split_by_shower(events, SHARES, {"label": "truth"}), split_by_shower(events, SHARES)
    assert all(map(has_both_classes, parts))
    assert sorted(label for part in parts for label in set(part.showers)) == list(range(shower_count))
    if all(map(has_both_classes, unbalanced)):
        assert all(np.array_equal(a.showers, b.showers) for a, b in zip(parts, unbalanced, strict=True))
