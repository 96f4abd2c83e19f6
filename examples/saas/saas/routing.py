"""A Celery router."""


def route(name, args, kwargs, options, task=None, **_):
    """Keep mail in a queue of its own, so that a slow mail server holds up nothing else."""
    return {"queue": "mail"} if name.rpartition(".")[2].startswith("mail_") else None
