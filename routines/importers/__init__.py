"""Moving in from other schedulers, whose own data is only ever read."""
