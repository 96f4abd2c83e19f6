"""Sending jobs' messages to the broker."""
