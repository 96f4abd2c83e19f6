"""This project and its peers, side by side as real processes. Run `scripts/benchmark --help`."""
