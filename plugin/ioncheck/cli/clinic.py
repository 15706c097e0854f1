"""`ioncheck scripts` and `ioncheck serve`."""

from ioncheck.cli.shared import new_app

app = new_app()
