"""`python -m routines.probe`: the liveness probe of a beat or a worker. It reads only a file's age."""

import argparse
import os
import sys
import time
from pathlib import Path


def main() -> None:
    """Exit 0 if the process has touched its file lately, 1 if it has not, and 2 on bad usage."""
    parser = argparse.ArgumentParser(
        prog="python -m routines.probe", description="Check that a beat or a worker is alive."
    )
    parser.add_argument(
        "file",
        nargs="?",
        default=os.environ.get("ROUTINES_LIVENESS_FILE", "").strip(),
        help="the file that its `liveness_file` setting names; by default, ROUTINES_LIVENESS_FILE",
    )
    parser.add_argument("--max-age", type=float, default=60, metavar="SECONDS", help="default: 60")
    options = parser.parse_args()
    if not options.file:
        parser.error("name the file, or set ROUTINES_LIVENESS_FILE for the process and for this probe")
    if not options.max_age > 0:
        parser.error("--max-age: must be above 0")
    try:
        touched = Path(options.file).stat().st_mtime
    except OSError as error:
        sys.exit(f"Not alive: {options.file}: {error.strerror}. It has not started, or cannot write there.")
    # A time in the future is as stale: a live process corrects it within a second of the clock going back.
    if (age := abs(time.time() - touched)) > options.max_age:
        sys.exit(f"Not alive: its last sign of life was {age:.0f} s ago.")
    print("Alive.")


if __name__ == "__main__":
    main()
