"""A beat's quicker encoders give what Celery's and kombu's do."""

import json
from collections import OrderedDict

from celery.utils.saferepr import saferepr
from hypothesis import given
from hypothesis import strategies as st
from kombu.utils.json import dumps

from routines.celery_internals.encoders import envelope_text, short_repr

WORDS = st.text("ab é'\"\\\n\ud800", max_size=30)
FLAT = WORDS | st.integers() | st.none() | st.booleans()
ARGS = st.lists(FLAT | st.lists(FLAT, max_size=2))
KWARGS = st.dictionaries(WORDS | st.integers(), FLAT)
RARE = st.uuids() | st.datetimes() | st.decimals() | st.binary() | st.floats() | st.tuples(FLAT)


@given(
    ARGS | ARGS.map(tuple) | KWARGS | KWARGS.map(OrderedDict),
    st.sampled_from([None, 20, 100, 1024]),
    st.sampled_from([None, 0, 1, 3]),
)
def test_arguments_are_shown_as_celery_shows_them(value, size, levels):
    assert short_repr(value, size, levels) == saferepr(value, size, levels)


@given(st.dictionaries(WORDS | st.integers(), FLAT | RARE, max_size=3))
def test_an_envelope_reads_as_kombus(headers):
    ours, kombus = (encode({"headers": headers}).encode() for encode in (envelope_text, dumps))
    assert repr(json.loads(ours)) == repr(json.loads(kombus))
