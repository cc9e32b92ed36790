"""Float training, then quantization-aware training from its weights."""
