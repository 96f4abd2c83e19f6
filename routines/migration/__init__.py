"""Moving in from other schedulers, and backups. The other schedulers' own data is only ever read."""
