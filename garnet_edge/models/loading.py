"""Opens a `.keras` file that anyone may have written."""

import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import qkeras

from garnet_edge.errors import ModelError
from garnet_edge.options import QKERAS_ARGUMENTS

MOST_CONFIG_BYTES = 2**24
STOCK_LAYERS = {
    *("Functional", "InputLayer", "Dense", "BatchNormalization", "Activation", "ReLU", "Softmax", "Rescaling"),
    *("Add", "Subtract", "Concatenate", "Dropout", "Identity", "QDense", "QActivation"),
}
OWN_MODULES = re.compile(r"(keras|qkeras|garnet_edge)(\.\w+)*|builtins")


def _entries(node: Any) -> Iterator[tuple[str, Any]]:
    for key, value in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield str(key), value
        yield from _entries(value)


def _is_activation_or_quantizer(text: str) -> bool:
    call = re.fullmatch(rf"(\w+){QKERAS_ARGUMENTS}", text)
    quantizer = getattr(qkeras.quantizers, call[1], None) if call else None
    is_quantizer = isinstance(quantizer, type) and issubclass(quantizer, qkeras.base_quantizer.BaseQuantizer)
    return is_quantizer or (text.isidentifier() and text in keras.src.activations.ALL_OBJECTS_DICT)


def _require_plain(config: dict[str, Any]) -> None:
    """Safe mode stops lambdas. But some stock layers open other files, and QKeras calls what a string names."""
    if config["class_name"] != "Functional":
        raise ModelError(f"it is a {config['class_name']}, and only functional models are taken.")
    for key, value in _entries(config):
        for layer in value if key == "layers" and isinstance(value, list) else ():
            if layer["class_name"] not in STOCK_LAYERS and not str(layer["module"]).startswith("garnet_edge.layers"):
                raise ModelError(f"layer '{layer['name']}' is a {layer['class_name']}, which does not convert.")
        name = value
        if isinstance(value, dict):
            name = value.get("config" if value.get("class_name") == "function" else "class_name")
        if key == "module":
            known = name is None or bool(OWN_MODULES.fullmatch(name))
        else:
            known = name is None or not key.endswith(("quantizer", "activation")) or _is_activation_or_quantizer(name)
        if not known:
            raise ModelError(
                f"its {key} '{name:.60}' is not Keras's, QKeras's or ours, and no code is run from a file."
            )


def load_model(path: Path) -> keras.Model:
    try:
        with zipfile.ZipFile(path) as archive, archive.open("config.json") as member:
            config = json.loads(member.read(MOST_CONFIG_BYTES))
        # It is not read without `compile`, and may name a user's own loss.
        config.pop("compile_config", None)
        _require_plain(config)
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
    except (OSError, LookupError, TypeError, ValueError, AttributeError, RecursionError, zipfile.BadZipFile) as error:
        raise ModelError(f"{path} is not a whole Keras model: {str(error)[:300]}") from None
