"""Runs guide_app.py under one scheduler, and sums up what each of its cases did."""

import json
import re
import uuid
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path

from celery import Celery

from routines import Routines
from tests.harness import Project, RedisServer, telemetry

SOURCE = Path(__file__).with_name("guide_app.py")
# A UUID, or the number that a pool gives a task.
_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|Job: \d+")
_RESULT_FIELDS = ("status", "result", "name", "args", "kwargs", "retries", "queue", "parent_id")


@contextmanager
def started(folder, *, is_ours, sdks, broker_url, env):
    """Yield a `Run` whose beat and worker are starting. Its beat sends nothing before `go`."""
    with ExitStack() as stack:
        redis = stack.enter_context(RedisServer(folder))
        project = stack.enter_context(Project(folder, redis.url, module_name="guide_app"))
        project.write(SOURCE.read_text(), prelude=False)
        env = {
            **env,
            **stack.enter_context(telemetry.environment(folder, sdks)),
            "OURS": "yes" if is_ours else "",
            "PREFIX": uuid.uuid4(),
            "BROKER": broker_url or redis.url,
            "REDIS": redis.url,
            "C_FORCE_ROOT": "yes",  # The app accepts pickle.
        }
        project.worker(env=env, wait=False)
        project.beat(env=env, wait=False)
        yield Run(project, redis)


class Run:
    def __init__(self, project, redis):
        self.project, self._redis = project, redis
        self.worker = project.processes[0]
        self.rt = Routines(Celery(broker=redis.url, set_as_current=False))

    def go(self):
        for process in self.project.processes:
            process.wait_ready()
        (declared,) = self.project.wait_for_records(what="cases")
        self.cases, self.versions = declared["cases"], declared["versions"]
        (self.project.folder / "go").touch()

    def unfinished(self):
        """The cases that have had fewer runs than they should."""
        rows = self._rows_by_case()
        ends = Counter(name for name in rows for row in rows[name] if row["what"] == "end")
        return [name for name, case in self.cases.items() if ends[name] < case["ends"]]

    def outcomes(self):
        """Return, by case, sorted lines of text that hold no id, time or order of their own."""
        rows = self._rows_by_case()
        cases_by_trace = defaultdict(set)
        for name in rows:
            for trace in _traces(rows[name]):
                cases_by_trace[trace].add(name)
        return {name: self._lines(rows[name], cases_by_trace) for name in [*self.cases, None]}

    def _lines(self, rows, cases_by_trace):
        root = next((row["root"] for row in rows if row.get("case") and row.get("root")), "no id")
        facts = [_fact(row) for row in rows if row["what"] != "trace"]
        facts += [
            {"what": "trace", "sdk": sdk, "runs": count, "is_shared": len(cases_by_trace[sdk, id]) > 1}
            for (sdk, id), count in Counter(_traces(rows)).items()
        ]
        check_ins = Counter(row["id"] for row in rows if row["what"] == "check-in")
        facts += [{"what": "check-ins under one id", "count": count} for count in check_ins.values()]
        for id in {row["id"] for row in rows if row["what"] in ("run", "end")}:
            stored = json.loads(self._redis.client.get(f"celery-task-meta-{id}") or "{}")
            facts.append({"what": "result", "id": id, **{key: stored.get(key) for key in _RESULT_FIELDS}})
        return sorted(_ID.sub("ID", json.dumps(fact).replace(root, "ROOT")) for fact in facts)

    def _rows_by_case(self):
        """A row belongs to the case of its task's root. What belongs to none is under None."""
        rows = [row for row in self.project.records() if row["what"] != "cases" and _is_comparable(row)]
        cases = {row["id"]: row["case"] for row in rows if row.get("case")}
        for row in rows:
            if row.get("root") in cases:
                cases.setdefault(row["id"], cases[row["root"]])
        by_case = defaultdict(list)
        for row in rows:
            by_case[row.get("monitor_slug") or cases.get(_task_id(row))].append(row)
        return by_case


def _is_comparable(row):
    if row.get("logger") == "multiprocessing":
        return False  # The pool logs a killed process late, and not at all if the worker stops first.
    # Sentry's spans name no task id, and 3.x sends them late. The traces that tasks record stand for them.
    # ddtrace also traces stock beat's loop, which runs no task.
    return row.get("sdk") != "sentry" and row.get("name") != "celery.beat.tick"


def _task_id(row):
    tags = row.get("tags", {})
    named = (tags.get(name) for name in ("celery_task_id", "messaging.message.id", "celery.id"))
    return row.get("id") or next(filter(None, named), None)


def _traces(rows):
    return [trace for row in rows if row["what"] == "trace" for trace in row["ids"].items()]


def _fact(row):
    fact = {key: value for key, value in row.items() if key not in ("tags", "trace")}
    if row["what"] == "check-in":
        del fact["id"]
    if row["what"] == "span":
        fact["action"] = row["tags"].get("celery.action")
    return fact
