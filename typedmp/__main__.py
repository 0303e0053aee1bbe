"""`python -m typedmp` is the `typedmp` command, for the environment of that interpreter."""

import sys

from typedmp._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
