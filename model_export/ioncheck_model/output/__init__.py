"""Commissioning of the output model."""
