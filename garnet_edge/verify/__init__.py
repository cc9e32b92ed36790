"""The proof: generated C++ against the quantized Keras model, and that against the float one."""
