"""A reusable app: it knows nothing of the project that installs it."""
