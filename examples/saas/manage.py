#!/usr/bin/env python
"""Django's commands. Importing `saas` names the settings."""

import saas  # noqa: F401
from django.core.management import execute_from_command_line

if __name__ == "__main__":
    execute_from_command_line()
