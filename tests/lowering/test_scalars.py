"""Traced arithmetic, run by alkaid's interpreter on every value of a format, against NumPy."""

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from garnet_edge.fixed_point import FixedPoint, lowest_bit
from garnet_edge.lowering import scalars
from garnet_edge.lowering.recorder import kernel_of


@st.composite
def formats(draw):
    signed, width, fraction = draw(st.booleans()), draw(st.integers(1, 7)), draw(st.integers(-4, 8))
    return FixedPoint(signed, width - signed - fraction, fraction)


def on_every_value(function, form):
    return kernel_of(lambda x: [function(x[0])], [form]).logic.predict(form.values()[:, None])[:, 0]


affine = st.tuples(st.sampled_from([1, -1, 3, -5, 0.25]), st.sampled_from([0, 1, -0.375, 20]))


@settings(max_examples=2000)
@example(FixedPoint(False, 2, 0), FixedPoint(False, 3, -1), (3, 0), True)
@given(formats(), formats(), affine, st.booleans())
def test_rounding(source, target, line, ties_to_even):
    gain, bias = line
    steps = (source.values() * gain + bias) / target.step
    expected = np.clip(
        (np.round(steps) if ties_to_even else np.floor(steps + 0.5)) * target.step, target.low, target.high
    )

    def rounded(x):
        return scalars.round_and_saturate(x * gain + bias, target.fraction, target.low, target.high, ties_to_even)

    assert np.array_equal(on_every_value(rounded, source), expected)


@settings(max_examples=200)
@given(formats(), affine, st.floats(-9, 9))
def test_comparison_and_magnitude(source, line, threshold):
    gain, bias = line
    values = source.values() * gain + bias
    assert np.array_equal(
        on_every_value(lambda x: scalars.at_least(x * gain + bias, threshold), source), values >= threshold
    )
    assert np.array_equal(on_every_value(lambda x: abs(x * gain + bias), source), abs(values))


@given(formats(), st.integers(1, 3), st.integers(0, 1), st.integers(0, 7))
def test_barrel_shifter(source, width, lowest, longest):
    places = FixedPoint(False, width, -min(lowest, width - 1))
    pairs = np.stack(np.meshgrid(source.values(), places.values()), axis=-1).reshape(-1, 2)
    kernel = kernel_of(lambda x: [scalars.shift_down(x[0], x[1], longest)], [source, places])
    expected = pairs[:, 0] * 2.0 ** -pairs[:, 1] * (pairs[:, 1] <= longest)
    assert np.array_equal(kernel.logic.predict(pairs)[:, 0], expected)


@given(formats(), st.data())
def test_look_up(index, data):
    entries = np.array(data.draw(st.lists(st.integers(-4, 4), min_size=2**index.width, max_size=2**index.width))) / 4
    assert np.array_equal(on_every_value(lambda x: scalars.look_up(x, index, entries), index), entries)


@given(formats())
def test_covering_is_the_narrowest_format(form):
    assert FixedPoint.covering(form.low, form.high, form.step) == form
    assert FixedPoint.covering(form.low, form.high + form.step, form.step).width == form.width + 1


def test_lowest_bit():
    assert lowest_bit(np.array([0, 0.75, -12, 2.0**40 + 1])).tolist() == [np.inf, 0.25, 4, 1]


@settings(max_examples=400)
@given(st.integers(0, 10_000), st.booleans())
def test_the_extreme_of_sums_that_share_terms(seed, largest):
    random, form = np.random.default_rng(seed), FixedPoint(False, 0, 4)
    weights, bias = random.integers(-1, 2, (3, 2)) * 2.0 ** random.integers(-2, 1, 2), random.integers(-20, 20, 2) / 64
    kernel = kernel_of(lambda x: [scalars.extreme(largest, *np.asarray(x @ weights + bias))], [form] * 3)
    x = random.choice(form.values(), (100, 3))
    assert np.array_equal(kernel.logic.predict(x)[:, 0], (np.max if largest else np.min)(x @ weights + bias, axis=1))
