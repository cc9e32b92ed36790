"""Exploring designs near a config, for the front of accuracy against latency and area."""
