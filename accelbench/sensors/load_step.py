"""Keep a core busy between each pair of the given moments on the monotonic clock.

This script runs without site-packages, and ends early if its parent does.
"""

from __future__ import annotations

import hashlib
import os
import sys
import time


def main(moments_ns: list[int]) -> None:
    parent, block = os.getppid(), bytes(2**16)
    for index, moment_ns in enumerate(moments_ns):
        while (left_s := (moment_ns - time.monotonic_ns()) / 1e9) > 0 and os.getppid() == parent:
            if index % 2:
                hashlib.sha512(block)
            else:
                time.sleep(min(left_s, 0.5))


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]])
