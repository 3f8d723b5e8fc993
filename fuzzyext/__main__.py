"""``python -m fuzzyext``."""

import sys

from fuzzyext.cli import main

if __name__ == "__main__":
    sys.exit(main())
