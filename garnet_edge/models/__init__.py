"""Models: their descriptions, the presets, building them, and running them."""
