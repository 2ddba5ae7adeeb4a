"""`python -m zoo.engine.distributed --workers N script.py ...` runs a script as N ranks."""

import argparse
import sys

from zoo.engine.distributed import DistributedError, launch


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m zoo.engine.distributed", description=__doc__)
    parser.add_argument("-n", "--workers", type=int, required=True, help="the number of ranks")
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    try:
        sys.exit(launch([sys.executable, options.script, *options.arguments], options.workers))
    except (DistributedError, ValueError) as error:
        sys.exit(f"Error: {error}")


main()
