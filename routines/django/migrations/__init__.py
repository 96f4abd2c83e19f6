"""They make no table."""
