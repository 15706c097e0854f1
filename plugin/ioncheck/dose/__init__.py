"""Dose in water and in structures."""
