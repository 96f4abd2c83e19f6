"""Jobs on their way: claiming slots, publishing, and the worker's attempt and lease."""
