"""The operations that `keras.ops` lacks, or implements differently on TensorFlow and JAX.

`backend` is the module for the active Keras back end. Both modules define the same functions.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from garnet_edge.backend_selection import DEFAULT_BACKEND, validate_backend

# Checked before Keras is imported, which fails with a less specific error if the back end is not installed.
validate_backend(os.environ.get("KERAS_BACKEND") or DEFAULT_BACKEND)

if TYPE_CHECKING:
    from garnet_edge.layers.backend import tensorflow_ops as backend
else:
    import keras

    validate_backend(keras.config.backend())
    backend = import_module(f"{__name__}.{keras.config.backend()}_ops")

__all__ = ["backend"]
