"""Automatic precision: choosing each tensor's bit width from its measured effect on the outputs."""
