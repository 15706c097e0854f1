"""Simulated machines, plans, logs and measurements, for the demo and for tests."""
