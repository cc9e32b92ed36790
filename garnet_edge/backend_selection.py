"""The supported Keras back ends. This module does not import Keras."""

from importlib.util import find_spec

from garnet_edge.errors import ConfigError

DEFAULT_BACKEND = "tensorflow"
SUPPORTED_BACKENDS = (DEFAULT_BACKEND, "jax")


def validate_backend(name: str) -> None:
    """Raise `ConfigError` unless `name` is a supported Keras back end that is installed."""
    if name not in SUPPORTED_BACKENDS:
        raise ConfigError(f"The Keras back end {name!r} is not supported. Set KERAS_BACKEND to 'tensorflow' or 'jax'.")
    if name == "jax" and not find_spec("jax"):
        raise ConfigError("KERAS_BACKEND is 'jax', but JAX is not installed. Install garnet-edge with its `jax` extra.")
