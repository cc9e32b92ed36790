import keras
import pytest

from garnet_edge.layers import Dense, GlobalExchange, GlobalPool, QGarNet, QGravNet
from tests.examples import PRECISION, convert, model_of, qdense


def write_project(folder, **options):
    """Every kind of step, a skip connection, both kinds of output, and a last beat that is part empty."""

    def body(x):
        first = QGarNet(2, 2, 3, potential="exp2")(qdense(3, "quantized_relu(6,2)")(x))
        x = GlobalExchange(("mean", "min"), precision=PRECISION)(QGravNet(3, 2, 2, 2)(first))
        x = Dense(2, "sigmoid", PRECISION)(keras.layers.Concatenate()([x, first]))
        return [x, GlobalPool("max")(x)]

    keras.utils.set_random_seed(0)
    convert(model_of(body, capacity=17), folder, **options).write()
    return folder


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("project"), lanes=3)


@pytest.fixture(scope="session")
def folded_project(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("folded"), fold=4)
