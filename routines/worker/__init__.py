"""What runs on a worker: the library's tasks, a job's attempt, and its lease."""
