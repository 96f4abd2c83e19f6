"""The application that the web tests look at."""

TOKEN = "full-token"
READ_TOKEN = "read-token"
SECRET = "hunter2hunter2"
MARKUP = "<img src=x onerror=alert(1)>"

SOURCE = """
@rt.step("fetch")
def fetch(job, items, *, url="", headers=None, note=""):
    return [1, 2]

@rt.step("fail")
def fail(job, items, *, saying="it broke", token=""):
    raise PermanentError(saying)

rt.step("long" * 40)(fetch)

@rt.system("digest", every="hourly", per_agent=True)
def digest(job):
    if job.agent == "bob":
        raise PermanentError("the mailbox is full")

@rt.backlog("warm", attempts=1)
def warm(job, item):
    if item != "fine":
        raise ValueError("cold")

@app.task(name="shop.report")
def report(*args, **kwargs):
    pass

rt.allow("shop.report")
"""


def bearer(token):
    return {"Authorization": f"Bearer {token}"}
