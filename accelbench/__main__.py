"""The `bench` script."""

import sys

from accelbench.exit_codes import INTERRUPTED


def main() -> None:
    try:
        # Inside the `try`, because on a slow board there is time to press Ctrl-C during it.
        from accelbench.cli.main import dispatch

        dispatch()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


if __name__ == "__main__":
    main()
