"""The process that the `invcheck` command starts."""

import gc

from invcheck.cli import run


def main() -> None:
    gc.set_threshold(1_000_000, 10, 10)  # Modules, programs and formulas are many small objects that live long.
    try:
        run()
    finally:
        gc.freeze()  # Python would look through them all for garbage, several times, on its way out.


if __name__ == "__main__":
    main()
