"""The `ioncheck-model` command. Each command imports the training code inside its function."""

import sys
from importlib.util import find_spec

from ioncheck.cli.shared import new_app, run
from ioncheck_model.cli import output, sign_off, simulate, timing

TRAIN_EXTRA = ("onnx", "openpyxl", "shap", "skl2onnx", "sklearn")

app = new_app()
for module in (timing, output, sign_off, simulate):
    app.add_typer(module.app)


@app.callback()
def _ioncheck_model() -> None:
    """Commission, explain, validate and release ioncheck's models."""


def main() -> None:
    if missing := [name for name in TRAIN_EXTRA if find_spec(name) is None]:
        print(
            f"Error: ioncheck-model needs the `train` extra ({', '.join(missing)} not found). "
            'In the ioncheck folder, run: pip install ".[train]"',
            file=sys.stderr,
        )
        sys.exit(2)
    run(app)
