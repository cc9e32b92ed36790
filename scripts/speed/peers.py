"""The other contestants: hls4ml's GarNet and `qgravnet`, which need Keras 2, and a plain GravNet on either Keras."""

import tempfile
from functools import partial
from typing import Any

import keras
import qkeras
import tensorflow as tf

from scripts.speed.cases import BITS, Layer, Shape, answer, events_of, seconds, warm_seconds

WEIGHTS, VALUES = f"quantized_bits({BITS},0,alpha=1)", f"quantized_bits({BITS},3)"
ACTIVATIONS = {None: VALUES, "relu": f"quantized_relu({BITS},3)", "tanh": f"quantized_tanh({BITS})"}


def _dense(units: int, activation: str | None, quantized: bool) -> Any:
    if not quantized:
        return keras.layers.Dense(units, activation)
    return qkeras.QDense(units, ACTIVATIONS[activation], kernel_quantizer=WEIGHTS, bias_quantizer=WEIGHTS)


class Gather(keras.layers.Layer):
    """The usual way: the whole matrix of distances by one product, and its k smallest."""

    def __init__(self, neighbours: int) -> None:
        super().__init__()
        self.neighbours = neighbours

    def call(self, inputs: Any) -> Any:
        points, features = inputs
        norms = tf.reduce_sum(points**2, axis=-1)
        nearness = 2 * tf.matmul(points, points, transpose_b=True) - norms[:, :, None] - norms[:, None, :]
        nearness, index = tf.math.top_k(nearness, self.neighbours + 1)
        weighted = tf.exp(nearness[..., 1:, None]) * tf.gather(features, index[..., 1:], batch_dims=1)
        return tf.concat([tf.reduce_mean(weighted, axis=2), tf.reduce_max(weighted, axis=2)], axis=-1)


def _plain_gravnet(x: Any, layer: Layer, quantized: bool) -> Any:
    maps = [_dense(layer[size], None, quantized)(x) for size in ("dimensions", "features")]
    joined = keras.layers.Concatenate()([x, Gather(layer["neighbours"])(maps)])
    return _dense(layer["units"], layer["activation"], quantized)(joined)


def _qgravnet(x: Any, layer: Layer, quantized: bool) -> Any:
    from qgravnet import QGravNet

    # Keras 2.14's own cannot take the tensor that the layer gives it.
    keras.backend.arange = tf.keras.backend.arange = tf.range

    weights = dict.fromkeys((f"{part}_feature_quantizer" for part in ("coordinate", "spatial", "output")), WEIGHTS)
    return QGravNet(
        layer["neighbours"] + 1,  # It counts the hit itself.
        layer["dimensions"],
        layer["units"],
        layer["features"],
        f"gravnet{id(x)}",
        distance_quantizer=VALUES,
        # Released QKeras lacks its `quantized_exp`, so this stands in, and costs less.
        exponential_quantizer=VALUES,
        output_activation=ACTIVATIONS[layer["activation"]] if quantized else layer["activation"],
        quantize_transforms=quantized,
        **weights,
    )(x)


def _garnet(inputs: list[Any], layers: list[Layer], quantized: bool) -> Any:
    from hls4ml.contrib.garnet import GarNet, GarNetStack

    sizes = [[layer[size] for layer in layers] for size in ("aggregators", "units", "features")]
    options = {"simplified": True, "collapse": "mean", "output_activation": None, "name": "garnet"}
    options |= {"quantize_transforms": quantized, "total_bits": BITS, "int_bits": 2}
    return (GarNetStack(*sizes, **options) if len(layers) > 1 else GarNet(*(it[0] for it in sizes), **options))(inputs)


def build(shape: Shape, who: str, quantized: bool) -> Any:
    inputs = [keras.Input(events_of(shape)[0].shape[1:], name="hits"), keras.Input((1,), dtype="uint16", name="count")]
    garnets = [layer for layer in shape.layers if layer["type"] == "garnet"]
    x = _garnet(inputs, garnets, quantized) if garnets else inputs[0]
    for layer in shape.layers[len(garnets) :]:
        if layer["type"] == "gravnet":
            x = (_qgravnet if who == "qgravnet" else _plain_gravnet)(x, layer, quantized)
        elif layer["type"] == "dense":
            x = _dense(layer["units"], layer["activation"], quantized)(x)
        else:
            x = keras.layers.GlobalAveragePooling1D()(x)
    return keras.Model(inputs if garnets else inputs[:1], _dense(1, None, quantized)(x))


def train(shape: Shape, kind: str, who: str, compiler: str) -> dict[str, float]:
    hits, counts, target = events_of(shape)
    model = build(shape, who, kind == "quantized")
    # All of an epoch's steps in one call, so that `fit` adds as little as it can.
    steps = len(hits) // shape.batch_size
    model.compile(keras.optimizers.Adam(), "mse", jit_compile=compiler == "xla", steps_per_execution=steps)
    inputs = [hits, counts[:, None].astype("uint16")][: len(model.inputs)]
    return {"events/s": len(hits) / warm_seconds(partial(model.fit, inputs, target, shape.batch_size, verbose=0))}


def convert(shape: Shape) -> dict[str, float]:
    import hls4ml

    hits, counts, _ = events_of(shape)
    inputs, model = [hits, counts[:, None].astype("float32")], build(shape, "hls4ml", quantized=True)
    with tempfile.TemporaryDirectory() as folder:
        converted: list[Any] = []

        def first_output() -> None:
            config = hls4ml.utils.config_from_keras_model(model, granularity="name", backend="Vitis")
            config["LayerName"]["count"]["Precision"] = {"result": "ap_uint<10>"}
            converted.append(
                hls4ml.converters.convert_from_keras_model(model, folder, hls_config=config, backend="Vitis")
            )
            converted[0].compile()
            converted[0].predict([values[:10] for values in inputs])

        first = seconds(first_output)
        return {"first output, s": first, "events/s": len(hits) / seconds(partial(converted[0].predict, inputs))}


if __name__ == "__main__":
    answer({"train": train, "convert": convert})
