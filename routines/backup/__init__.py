"""Export and import of what users stored."""
