"""Recurrences, policies and offsets. Pure: times are milliseconds since the epoch, and there is no I/O."""
