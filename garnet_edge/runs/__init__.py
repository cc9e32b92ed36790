"""Run folders, and the steps that the CLI offers on them.

A step checks what it was given before it imports TensorFlow, so that a mistake is answered at once.
"""
