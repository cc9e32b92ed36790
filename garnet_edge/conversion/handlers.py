"""Keras 3 handlers, which bring the layers that hls4ml does not know into its graph."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from hls4ml.converters.keras_v3._base import KerasV3LayerHandler, registry
from hls4ml.model.layers import Layer, register_layer

from garnet_edge.conversion.plugin import BACKEND
from garnet_edge.errors import ConversionError

OUR_LAYERS = {
    "hits": ["Hits"],
    "dense": ["Dense", "Activate", "Affine"],
    "garnet": ["GarNet", "QGarNet"],
    "gravnet": ["GravNet", "QGravNet"],
    "pooling": ["GlobalExchange", "GlobalPool"],
}


class KerasLayer(Layer):
    """A node for our back end to lower. That makes its own node classes, so only another back end gets here."""

    def initialize(self) -> None:
        raise ConversionError(self.name, f"this back end has no such layer. Try backend='{BACKEND}'.")


class Handler(KerasV3LayerHandler):
    def handle(self, layer: Any, in_tensors: Sequence[Any], out_tensors: Sequence[Any]) -> tuple[dict[str, Any]]:
        return ({**self.default_config, "class_name": KerasLayer.__name__},)


class GuestHandler(Handler):
    """For layers of Keras, QKeras and users. Handlers serve every back end, so in a model that is not ours this one
    leaves the layer to hls4ml: to its handler, or by returning None, to its fallbacks.
    """

    def __init__(self, stock: Callable[..., Any] | None = None) -> None:
        self.stock = stock

    def __call__(self, layer: Any, in_tensors: Sequence[Any], out_tensors: Sequence[Any]) -> Any:
        from qkeras.base_quantizer import BaseQuantizer

        from garnet_edge.layers.base import layers_upstream

        ours = any(next(layers_upstream(tensor), None) for tensor in in_tensors)
        # hls4ml's fallbacks fail on a quantizer as activation.
        if ours or (self.stock is None and isinstance(getattr(layer, "activation", None), BaseQuantizer)):
            return super().__call__(layer, in_tensors, out_tensors)
        return self.stock and self.stock(layer, in_tensors, out_tensors)


def register_handlers() -> None:
    register_layer(KerasLayer.__name__, KerasLayer)
    for module, names in OUR_LAYERS.items():
        registry.update({f"garnet_edge.layers.{module}.{name}": Handler() for name in names})
    for name in ("QDense", "QActivation"):
        registry.setdefault(f"qkeras.qlayers.{name}", GuestHandler())


def register_remaining_layers() -> None:
    """Lets every other layer through hls4ml's parser, whose own refusal would not name it, on to ours."""
    import keras

    for layer in _subclasses(keras.Layer):
        key = f"{layer.__module__}.{layer.__name__}"
        known = registry.get(key) or registry.get(layer.__name__)
        if not isinstance(known, Handler):
            registry[key] = GuestHandler(known)


def _subclasses(base: Any) -> Iterator[type]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
