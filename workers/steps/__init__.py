"""The built-in steps."""

from collections.abc import Iterable
from pathlib import Path

from routines import Routines

from ..address_filter import AddressFilter
from ..http_client import HttpClient
from .fetch import Fetch
from .save import Save
from .webhook import Webhook


def add_steps(rt: Routines, *, data_folder: str | Path = "data", allow_hosts: Iterable[str] = ()) -> None:
    """Give any app the steps `fetch`, `webhook` and `save`.

    `save` writes under `data_folder`. `allow_hosts` lists the private hosts, addresses or networks that the
    HTTP steps may reach; one that is malformed raises `InvalidInput`.
    """
    http = HttpClient(AddressFilter(allow_hosts))
    rt.step("fetch")(Fetch(http).run)
    rt.step("webhook")(Webhook(http).run)
    rt.step("save")(Save(Path(data_folder).expanduser().absolute()).run)
