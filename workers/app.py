"""The ready-made app: `celery -A routines_workers.app worker`, and the `routines` command's default."""

import logging
import os
from pathlib import Path

from routines import InvalidInput, Routines

from .celery_app import make_celery
from .steps import add_steps

logger = logging.getLogger(__name__)

DEFAULT_FLOWS_FILE = Path("flows.toml")

app = make_celery("routines")
rt = Routines(app)
add_steps(
    rt,
    data_folder=os.environ.get("ROUTINES_DATA_DIR") or "data",
    allow_hosts=os.environ.get("ROUTINES_ALLOW_HOSTS", "").replace(",", " ").split(),
)


def apply_flows_file(*, dry_run: bool = False) -> None:
    if named := os.environ.get("ROUTINES_FLOWS"):
        rt.flows.apply_file(Path(named).expanduser(), dry_run=dry_run)
    elif DEFAULT_FLOWS_FILE.exists():
        rt.flows.apply_file(DEFAULT_FLOWS_FILE, dry_run=dry_run)


@rt.on_boot
def load_flows() -> None:
    try:
        apply_flows_file()
    except InvalidInput as error:
        logger.error("The flows file was not applied, and the stored flows carry on: %s", error)


# `routines up` calls this first, so that a mistake in the file stops it with one line.
app.conf.before_up = lambda: apply_flows_file(dry_run=True)
