"""Quantized GarNet and GravNet graph networks, from training to bit-exact FPGA firmware."""

import importlib

import wrapt

# Keras must know our layers before it loads a saved model. Importing it here would cost every command seconds,
# so the layers register as soon as anyone imports Keras, or now if someone already has.
wrapt.register_post_import_hook(lambda _keras: importlib.import_module("garnet_edge.layers"), "keras")
