"""`python -m jaxsurg.train` is `jaxsurg train`."""

import sys

from jaxsurg.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
