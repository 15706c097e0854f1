"""Where the `ioncheck` command starts, before any library is loaded."""

import gc
import sys


def main() -> None:
    gc.disable()  # imports make lasting objects, so looking for garbage among them is wasted
    try:
        from ioncheck import cli
    except KeyboardInterrupt:
        sys.exit(130)
    gc.freeze()
    gc.enable()
    cli.main()


if __name__ == "__main__":
    main()
