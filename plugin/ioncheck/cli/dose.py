"""`ioncheck interplay`, `split-phases` and `dose-rate`."""

from ioncheck.cli.shared import new_app

app = new_app()
