"""The onnx-rewrite command."""

import os
import signal
import sys

from onnx_rewrite import _native


def main() -> int:
    # Undoes what Python sets up, so that signals act as on the native program.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _native.run_program([os.fsencode(argument) for argument in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
