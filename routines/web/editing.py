"""PUT and PATCH. Both build on what is stored, so both start over if that changes meanwhile."""

import hmac
from collections.abc import Mapping
from secrets import token_hex
from typing import Any

from starlette.exceptions import HTTPException

from routines import InvalidInput, Routines, StoreUnavailable
from routines.definitions.declarations import flow_declaration, routine_declaration
from routines.definitions.planner import Declaration
from routines.definitions.saving import revise
from routines.model import names
from routines.model.checks import check_id
from routines.web.owners import where_to_edit
from routines.web.specs import changed, routine_spec, with_secrets

Spec = Mapping[str, Any]
_OWN_KEY = token_hex(16)


def version_of(rt: Routines, spec: Spec) -> str:
    """Return the ETag of a spec. A plain digest would let a reader test guesses at its secrets."""
    try:
        key = rt.store.listing.version_key()
    except StoreUnavailable:  # A Redis that takes no write can still be read.
        key = _OWN_KEY
    return f'"{hmac.new(key.encode(), repr(spec).encode(), "sha256").hexdigest()[:20]}"'


def save_flow(
    rt: Routines, given: Spec, *, is_patch: bool, if_match: str | None, is_new: bool = False
) -> str:
    id = check_id("id", given["id"], names.FLOW)

    def declare() -> Declaration:
        flow = rt.flows.require(id) if is_patch else rt.flows.get(id)
        _check_version(rt, id, flow.spec if flow else None, if_match, is_new)
        return flow_declaration(rt.catalog, _merge(given, flow.spec if flow else {}, is_patch))

    return revise(rt.store, rt.planner, names.FLOW + id, declare)


def save_routine(
    rt: Routines, given: Spec, *, is_patch: bool, if_match: str | None, is_new: bool = False
) -> str:
    id = check_id("id", given["id"])

    def declare() -> Declaration:
        routine = rt.require(id, recent=1) if is_patch else rt.get(id, recent=1)
        if routine and id.startswith(names.RESERVED_PREFIXES):
            place = where_to_edit(rt, routine) or "It is a flow. Change it under /api/flows."
            raise InvalidInput(f"id: {id!r} is no registered routine. {place}")
        _check_version(rt, id, routine_spec(routine) if routine else None, if_match, is_new)
        return routine_declaration(
            rt.catalog, _merge(given, routine_spec(routine) if routine else {}, is_patch)
        )

    return revise(rt.store, rt.planner, id, declare)


def _merge(given: Spec, stored: Spec, is_patch: bool) -> Spec:
    return changed(stored, given) if is_patch else with_secrets(given, stored)


def _check_version(rt: Routines, id: str, stored: Spec | None, if_match: str | None, is_new: bool) -> None:
    if stored and is_new:
        raise HTTPException(412, f"id: {id!r} exists already")
    # A proxy that compresses a reply marks its tag as weak.
    if if_match and not (stored and if_match.removeprefix("W/") in ("*", version_of(rt, stored))):
        raise HTTPException(412, f"If-Match: {id!r} has been changed since it was read")
