"""An optional Django app: the dashboard behind Django's login, `manage.py routines` and system checks."""
