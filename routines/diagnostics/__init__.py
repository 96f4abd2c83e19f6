"""Answers for operators: whether all is well, what became of a slot, and what is coming."""
