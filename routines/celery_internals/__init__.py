"""Every use of a private attribute of Celery, kombu or billiard, and every patch of them.

Each module has a `check` function for what it uses, which `startup` calls as a beat or worker starts.
"""
