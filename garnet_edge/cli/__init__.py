"""The command line. It only parses and prints."""

import os
import sys

from garnet_edge.backend_selection import DEFAULT_BACKEND, validate_backend


def main() -> None:
    # TensorFlow reads these when it loads, and otherwise prints notes on the CPU ahead of every result.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    # This overrides ~/.keras/keras.json.
    os.environ["KERAS_BACKEND"] = os.environ.get("KERAS_BACKEND") or DEFAULT_BACKEND

    from garnet_edge.cli.commands import app
    from garnet_edge.errors import GarnetEdgeError
    from garnet_edge.machine import collect_garbage_seldom

    collect_garbage_seldom()
    try:
        validate_backend(os.environ["KERAS_BACKEND"])
        app()
    except (GarnetEdgeError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
