"""The entry point that hls4ml loads. It runs in every `import hls4ml`, so it imports neither Keras nor alkaid."""

from collections.abc import Callable
from typing import Any

BACKEND = "GarnetEdge"


def register(register_backend: Callable[..., Any], register_writer: Callable[..., Any]) -> None:
    from garnet_edge.conversion.backend import GarnetEdgeBackend, GarnetEdgeWriter
    from garnet_edge.conversion.handlers import register_handlers

    register_writer(BACKEND, GarnetEdgeWriter)
    register_backend(BACKEND, GarnetEdgeBackend)
    register_handlers()
