from routines import shared


@shared.step("log-count")
def log_count(job, items):
    print(f"{job.agent}: {len(items)} items")
    return items


@shared.system("usage", every="hourly", per_agent=True)
def measure_usage(job):
    print(f"{job.agent} was active at {job.slot}")
