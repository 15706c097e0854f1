"""`ioncheck-model validate` and `release`."""

from ioncheck.cli.shared import new_app

app = new_app()
