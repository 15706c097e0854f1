"""Commissioning of the delivery-time model."""
