"""The only code that knows Redis keys. Every change that spans keys is a script in `lua/`."""

from celery import Celery

from routines.model.settings import Settings
from routines.store.agents import AgentStore
from routines.store.backlogs import BacklogStore
from routines.store.fan_outs import FanOuts
from routines.store.following import Following
from routines.store.history import History
from routines.store.jobs import JobStore
from routines.store.launches import Launches
from routines.store.link import Link
from routines.store.listing import Listing
from routines.store.moving import Moving
from routines.store.pings import Pings
from routines.store.retention import Retention
from routines.store.roster import Roster
from routines.store.scans import Scans
from routines.store.sources import SourceStore
from routines.store.stats import StatsStore
from routines.store.timers import TimerStore
from routines.store.upkeep import Upkeep
from routines.store.vitals import Vitals
from routines.store.waiting import WaitingStore


class Store:
    """It connects on first use."""

    def __init__(self, app: Celery, settings: Settings) -> None:
        self.settings = settings
        self.link = link = Link(app, settings)
        self.timers = TimerStore(link)
        self.listing = Listing(link)
        self.jobs = JobStore(link)
        self.launches = Launches(link)
        self.history = History(link)
        self.agents = AgentStore(link)
        self.backlogs = BacklogStore(link)
        self.following = Following(link)
        self.moving = Moving(link)
        self.pings = Pings(link)
        self.retention = Retention(link)
        self.roster = Roster(link)
        self.scans = Scans(link)
        self.fan_outs = FanOuts(link)
        self.waiting = WaitingStore(link)
        self.sources = SourceStore(link)
        self.stats = StatsStore(link)
        self.upkeep = Upkeep(link)
        self.vitals = Vitals(link)

    @property
    def namespace(self) -> str:
        return self.link.address.namespace
