"""The only code that knows Redis keys. Every change that spans keys is a script in `lua/`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from celery import Celery

from routines.errors import ArchiveUnavailable
from routines.model.settings import Settings
from routines.store.agent_jobs import AgentJobs
from routines.store.agents import AgentStore
from routines.store.backlogs import BacklogStore
from routines.store.copying import Copying
from routines.store.deadlines import Deadlines
from routines.store.enqueued import Enqueued
from routines.store.fan_outs import FanOuts
from routines.store.following import Following
from routines.store.history import History
from routines.store.jobs import JobStore
from routines.store.launches import Launches
from routines.store.limits import LimitStore
from routines.store.link import Link
from routines.store.listing import Listing
from routines.store.moving import Moving
from routines.store.outages import Outages
from routines.store.outcomes import Outcomes
from routines.store.pings import Pings
from routines.store.predecessors import Predecessors
from routines.store.records import Records
from routines.store.results import Results
from routines.store.retention import Retention
from routines.store.rolls import Rolls
from routines.store.roster import Roster
from routines.store.scans import Scans
from routines.store.sources import SourceStore
from routines.store.stats import StatsStore
from routines.store.timers import TimerStore
from routines.store.traces import Traces
from routines.store.upkeep import Upkeep
from routines.store.vitals import Vitals
from routines.store.wait_lists import WaitLists
from routines.store.waiting import WaitingStore

if TYPE_CHECKING:
    from routines.store.archive.rows import Archive

Answer = TypeVar("Answer")


class Store:
    """It connects on first use."""

    def __init__(self, app: Celery, settings: Settings) -> None:
        self.settings = settings
        self.link = link = Link(app, settings)
        self.timers = TimerStore(link)
        self.listing = Listing(link)
        self.jobs = JobStore(link)
        self.launches = Launches(link)
        self.limits = LimitStore(link)
        self.enqueued = Enqueued(link)
        self.history = History(link)
        self.agents = AgentStore(link)
        self.agent_jobs = AgentJobs(link)
        self.predecessors = Predecessors(link)
        self.traces = Traces(link)
        self.backlogs = BacklogStore(link)
        self.copying = Copying(link)
        self.deadlines = Deadlines(link)
        self.outages = Outages(link)
        self.outcomes = Outcomes(link)
        self.rolls = Rolls(link)
        self.following = Following(link)
        self.moving = Moving(link)
        self.pings = Pings(link)
        self.results = Results(link)
        self.retention = Retention(link)
        self.roster = Roster(link)
        self.scans = Scans(link)
        self.fan_outs = FanOuts(link)
        self.waiting = WaitingStore(link)
        self.wait_lists = WaitLists(link)
        self.sources = SourceStore(link)
        self.stats = StatsStore(link)
        self.upkeep = Upkeep(link)
        self.vitals = Vitals(link)
        self._archives: dict[str, Archive] = {}  # By URL, which the test clock changes.

    @property
    def archive(self) -> "Archive | None":
        if not (url := self.settings.archive_url):
            return None
        if url not in self._archives:
            from routines.store.archive.rows import Archive

            self._archives.setdefault(url, Archive(url, self.namespace))
        return self._archives[url]

    @property
    def records(self) -> History:
        """Like `history`, but it reads on into the archive. It waits for SQL, so no job may use it."""
        return Records(self.link, archive) if (archive := self.archive) else self.history

    def read_on(self, ask: Callable[[History], Answer]) -> Answer:
        """Ask `records`, or `history` while the archive is away. Only for what may be shown incomplete."""
        try:
            return ask(self.records)
        except ArchiveUnavailable:
            return ask(self.history)

    @property
    def namespace(self) -> str:
        return self.link.address.namespace
