"""`ioncheck-model output` and `suggest`."""

from ioncheck.cli.shared import new_app

app = new_app()
