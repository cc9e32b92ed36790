"""The flag for saturated outputs: its definition on known values, and its equality in every engine."""

import numpy as np
import pytest
from keras.layers import Add, Concatenate, ReLU, Rescaling
from qkeras import QActivation

from garnet_edge.emulation import emulate
from garnet_edge.layers import Activate, Dense, GlobalExchange, GlobalPool, Precision, QGarNet
from garnet_edge.models.graph import ModelGraph
from garnet_edge.verify.saturation import SaturationReference
from tests import testbench
from tests.examples import assert_engines_agree, convert, model_of, qdense, random_events

pytestmark = pytest.mark.filterwarnings("ignore:.*does not support masking")

# Before calibration, 4 bits give -2 to 1.75 in steps of 0.25, or for a ReLU 0 to 1.875 in steps of 0.125.
NARROW = Precision(activations=4)
EPSILON = 2**-6
VALUES = [-8, -2.125 - EPSILON, -2.125, 0, 1.875 - EPSILON, 1.875, 1.9375, 8]
BOTH_ENDS, UPPER_END, LOWER_END = [1, 1, 0, 0, 0, 1, 1, 1], [0, 0, 0, 0, 0, 1, 1, 1], [1, 1, 0, 0, 0, 0, 0, 0]
RELU_END, NEVER = [0, 0, 0, 0, 0, 0, 1, 1], [0] * 8


def add_quantizer(x, activation="linear"):
    return Activate(activation, NARROW)(x)


def apply_kernel(x, kernel):
    layer = qdense(1)
    y = layer(x)
    layer.kernel.assign(kernel)
    return y


CASES = {
    "linear": (add_quantizer, BOTH_ENDS),
    "relu": (lambda x: add_quantizer(x, "relu"), RELU_END),
    "sigmoid": (lambda x: add_quantizer(add_quantizer(x), "sigmoid"), NEVER),
    "softmax": (lambda x: add_quantizer(Concatenate()([x, Rescaling(-1)(x)]), "softmax"), NEVER),
    "hidden quantizer": (lambda x: Activate("linear", Precision())(add_quantizer(x)), NEVER),
    "rescaling": (lambda x: Rescaling(-4, 320)(add_quantizer(x)), BOTH_ENDS),
    "concatenate and add": (lambda x: Concatenate()([x, Add()([x, add_quantizer(x)])]), BOTH_ENDS),
    "stock relu": (lambda x: ReLU()(add_quantizer(x)), UPPER_END),
    "stock relu of the negation": (lambda x: ReLU()(Rescaling(-1)(add_quantizer(x))), LOWER_END),
    "stock relu after an offset": (lambda x: ReLU()(Rescaling(1, 4)(add_quantizer(x))), BOTH_ENDS),
    "max pooling": (lambda x: GlobalPool("max")(add_quantizer(x)), BOTH_ENDS),
    "sum pooling": (lambda x: GlobalPool("sum", precision=NARROW)(x), BOTH_ENDS),
    "truncation": (
        lambda x: GlobalPool("sum", precision=Precision(activations=4, truncate=True))(x),
        [1, 1, 1, 0, 0, 0, 0, 1],
    ),
    "exchange": (lambda x: GlobalExchange("sum", precision=NARROW)(x), BOTH_ENDS),
    "inputs alone": (GlobalPool("max"), NEVER),
    "quantized_bits": (lambda x: QActivation("quantized_bits(4,1)")(x), BOTH_ENDS),
    "symmetric": (lambda x: QActivation("quantized_bits(4,1,symmetric=1)")(x), [1, 1, 1, 0, 0, 1, 1, 1]),
    "quantized_relu": (lambda x: QActivation("quantized_relu(4,1)")(x), RELU_END),
    "ternary": (lambda x: QActivation("ternary(alpha=1)")(x), NEVER),
    "unrounded product": (lambda x: apply_kernel(Concatenate()([x, add_quantizer(x)]), [[0], [0.5]]), BOTH_ENDS),
    "zero weight": (lambda x: apply_kernel(Concatenate()([x, add_quantizer(x)]), [[0.5], [0]]), NEVER),
}


@pytest.mark.parametrize("case", CASES)
def test_the_flag_on_known_values(case):
    body, expected = CASES[case]
    model = model_of(body, capacity=3, features=1)
    hits = np.full((len(VALUES), 3, 1), 1000, np.float32)
    hits[:, 0, 0], hits[:, 1, 0] = 0, VALUES
    for engine in (SaturationReference(ModelGraph(model)), emulate(model)):
        flags = engine.predict_with_saturation(hits, np.full(len(VALUES), 2)).saturation
        assert flags.outputs.astype(int).tolist() == expected
        assert not flags.inputs.any()


def test_the_padding_never_raises_the_flag():
    model = model_of(lambda x: add_quantizer(Rescaling(1, 8)(x)), capacity=2, features=1)
    hits = np.array([[[-8], [0]]] * 3, np.float32)
    for engine in (SaturationReference(ModelGraph(model)), emulate(model)):
        assert engine.predict_with_saturation(hits, np.arange(3)).saturation.outputs.tolist() == [False, False, True]


@pytest.mark.parametrize("options", [{"lanes": 3}, {"fold": 2}], ids=str)
def test_every_engine_raises_the_same_flag(tmp_path, options):
    def body(x):
        on_hits = Dense(2, precision=NARROW)(x)
        pooled = GlobalPool("max")(qdense(2, "quantized_relu(4,1)")(x))
        head = Rescaling(0.5, 3)(QGarNet(2, 2, 1, collapse=True, activation="linear", precision=NARROW)(x))
        return [GlobalExchange("sum", precision=Precision())(on_hits), Concatenate()([pooled, head])]

    model = model_of(body)
    hits, counts = random_events(events=88)
    hits *= np.linspace(0, 1, len(hits), dtype=np.float32)[:, None, None]
    flags = SaturationReference(ModelGraph(model)).predict_with_saturation(hits, counts).saturation
    assert 10 < flags.outputs.sum() < 78
    assert_engines_agree(model, tmp_path, hits, counts, rtl=True, **options)


def test_hls4mls_model_gives_the_flags_and_its_testbench_checks_them(tmp_path):
    converted = convert(model_of(add_quantizer, capacity=1, features=1), tmp_path)
    converted.compile()
    inputs = [np.array([0, 8, 1000]).reshape(3, 1, 1), np.ones(3)]
    outputs, flags = converted.predict_with_saturation(inputs)
    assert np.array_equal([*outputs.values()], [converted.predict(inputs)])
    assert (flags.inputs.tolist(), flags.outputs.tolist()) == ([False, False, True], [False, True, True])

    testbench.build(tmp_path)
    assert testbench.run(tmp_path).returncode == 0
    path = tmp_path / "tb_data/tb_output_saturation.dat"
    np.savetxt(path, np.loadtxt(path) * [1, 0])
    result = testbench.run(tmp_path)
    assert result.returncode == 1
    assert "saturation flags" in result.stdout
