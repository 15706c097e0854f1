"""The reports of `interplay`, `split-phases`, `sum-phases` and `dose-rate`."""
