from tests.harness import wait_until

PREFIX = "routines:{celery}:"


def check(rt, name):
    return next(check for check in rt.health().checks if check.name == name)


def wait_for_check(rt, name, level, text=""):
    __tracebackhide__ = True
    seen = []

    def matches():
        seen[:] = [check(rt, name)]
        return seen[0].level == level and text in seen[0].message and seen[0]

    return wait_until(matches, what=seen)


def wait_for_health(rt):
    __tracebackhide__ = True
    failures = []

    def is_healthy():
        failures[:] = [check for check in rt.health().checks if check.level == "failure"]
        return not failures

    wait_until(is_healthy, what=failures)


def wait_for_verdict(rt, id, verdict, text=""):
    __tracebackhide__ = True
    seen = []

    def matches():
        seen[:] = [rt.why(id)]
        return seen[0].verdict == verdict and text in str(seen[0]) and seen[0]

    return wait_until(matches, what=seen)


def wait_for_heartbeats(reports):
    """Wait until a process has made a whole round since now."""
    for _ in range(2):
        last = reports()
        wait_until(lambda last=last: reports() not in (last, {}), what="a heartbeat")
