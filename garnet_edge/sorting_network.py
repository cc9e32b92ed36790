"""The comparator network that finds the k nearest.

Every comparator sends the smaller key to the lower place, so places past the last key act as infinite keys, and their
comparators drop out.
"""

from garnet_edge.fixed_point import index_bits

Comparator = tuple[int, int]
Levels = list[list[Comparator]]


def _run_length(k: int) -> int:
    """How long sorted runs grow."""
    return 2 ** index_bits(k)


def _merger(span: int, k: int) -> Levels:
    """Joins the sorted runs that begin at places 0 and `span`.

    Short runs are merged whole, by Batcher's odd-even merge. Of two runs of full length, the smaller half is picked
    in one level; it rises and then falls, which a bitonic merge puts in order.
    """
    run = min(span, _run_length(k))
    gaps = [run >> level for level in range(1, run.bit_length())]
    if span < _run_length(k):
        later = [[(i, i + gap) for i in range(2 * run - gap) if i & gap] for gap in gaps]
        return [[(i, span + i) for i in range(run)], *later]
    later = [[(i, i + gap) for i in range(run) if not i & gap] for gap in gaps]
    return [[(i, span + run - 1 - i) for i in range(run)], *later]


def selection_network(size: int, k: int) -> Levels:
    """Levels of (low, high) pairs that leave the k smallest of `size` keys in order at the front."""
    levels = [
        [
            (start + low, start + high)
            for start in range(0, size, 2 * span)
            for low, high in level
            if start + high < size
        ]
        for span in (2**exponent for exponent in range(index_bits(size)))
        for level in _merger(span, k)
    ]
    return [level for level in levels if level]


def merging_network(new: int, k: int) -> tuple[int, list[Comparator]]:
    """Sorts `new` keys and merges them with the k best so far, which enter last, so that their loop is short.

    Gives the place at which those begin, and the pairs. All other places hold infinite keys.
    """
    run = _run_length(k)
    start = max(new, run)
    merging = [(low, high if high < run else high - run + start) for level in _merger(run, k) for low, high in level]
    finite, pairs = {*range(new), *range(start, start + k)}, []
    for low, high in [*(pair for level in selection_network(new, k) for pair in level), *merging]:
        if high in finite:
            pairs.append((low, high))
            finite = finite if low in finite else finite ^ {low, high}
    needed, kept = set(range(k)), []
    for pair in reversed(pairs):
        if needed.intersection(pair):
            needed.update(pair)
            kept.append(pair)
    return start, kept[::-1]
