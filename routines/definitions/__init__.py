"""What should exist: the code's declarations, and planning them into the store."""
