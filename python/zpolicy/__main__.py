"""Runs the `zpolicy` command."""

import signal
import sys

from . import _host, _native
from ._commands import LAUNCHER


def main() -> None:
    # Python's own handler would wait for the command to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _host.is_command = True
    # What a learner prints must not mix with results.
    sys.stdout = sys.stderr
    sys.exit(_native.main(LAUNCHER, sys.argv[1:]))


if __name__ == "__main__":
    main()
