from math import inf

from hypothesis import given, settings
from hypothesis import strategies as st

from garnet_edge.sorting_network import merging_network, selection_network


@settings(max_examples=300)
@given(st.integers(1, 140).flatmap(lambda size: st.permutations(range(size))), st.integers(1, 41))
def test_the_k_smallest_end_up_sorted_at_the_front(keys, k):
    keys = list(keys)
    for level in selection_network(len(keys), k):
        places = [place for pair in level for place in pair]
        assert len(set(places)) == len(places), "a level's comparators must work side by side"
        for low, high in level:
            keys[low], keys[high] = sorted((keys[low], keys[high]))
    assert keys[:k] == sorted(keys)[:k]


@settings(max_examples=200)
@given(st.integers(1, 70), st.integers(1, 41), st.randoms())
def test_new_keys_merge_with_the_best_so_far(new, k, random):
    start, pairs = merging_network(new, k)
    given = [random.choice([random.random(), inf]) for _ in range(new + k)]
    keys = [*given[:new], *[inf] * (start - new), *sorted(given[new:]), *[inf] * k]
    for low, high in pairs:
        keys[low], keys[high] = sorted((keys[low], keys[high]))
    assert keys[:k] == sorted(given)[:k]
