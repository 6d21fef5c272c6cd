"""Records pick-and-place demonstrations through `zpolicy play`, with a script at the keys.

    PYTHONPATH=scripts python scripts/demos/press_keys.py PROGRAM TASK.toml OUT.hdf5 COUNT [KEY=VALUE ...]

The task must observe the positions of `hand`, `cube` and `goal`, and the orientations of the first two.
"""

import sys

from common.playing import record

if __name__ == "__main__":
    record(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]), sys.argv[5:])
