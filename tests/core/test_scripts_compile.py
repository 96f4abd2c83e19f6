"""Lua has limits that only Redis's compiler checks, such as 200 local names in a function."""

from routines.store.lua_source import lua_source
from routines.store.scripts import SIGNATURES


def test_every_script_compiles(store):
    assert "exchange_jobs" in SIGNATURES
    for source in map(lua_source, SIGNATURES):
        assert store.script_load(source.text) == source.sha
