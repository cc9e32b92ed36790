"""The Vitis HLS project for a design, and its C simulation. Nothing here knows Keras."""
