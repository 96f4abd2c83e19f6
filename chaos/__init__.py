"""Runs real beats, workers and Redis under seeded faults, and checks what the tasks themselves wrote."""
