"""Answers for operators: whether all is well, and what became of a slot. Only the monitor writes."""
