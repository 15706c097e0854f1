"""`ioncheck-model timing` and `explain`."""

from ioncheck.cli.shared import new_app

app = new_app()
