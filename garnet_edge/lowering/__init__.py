"""Turns a quantized Keras model into a hardware netlist, or refuses it by layer name."""
