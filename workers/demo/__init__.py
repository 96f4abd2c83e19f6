"""What `routines up --demo` runs."""
