"""The `polydev` command."""

import os
import signal
import sys


def main() -> None:
    """Replaces this process with the command in the package's tree."""
    command = os.path.join(os.path.dirname(__file__), "bin", "polydev")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(command, [command, *sys.argv[1:]])


if __name__ == "__main__":
    main()
