import pytest

from tests.core.conftest import clock, make_shop, rt, shop, store  # noqa: F401


class Table:
    """What a source yields. An exception among the rows is raised, and a function is called."""

    def __init__(self, rt, name, rows, **options):  # noqa: F811
        self.rows, self.reads = list(rows), 0
        rt.source(name, **options)(self.read)

    def read(self):
        self.reads += 1
        for row in list(self.rows):
            if isinstance(row, Exception):
                raise row
            if callable(row):
                row()
            else:
                yield row


@pytest.fixture
def table(rt, clock):  # noqa: F811
    """Declare a source, and sync it."""

    def declare(name="reports", rows=(), **options):
        table = Table(rt, name, rows, **options)
        rt.sync(name)
        clock.advance()
        return table

    return declare


@pytest.fixture
def sync(rt, clock):  # noqa: F811
    def sync(*names):
        assert rt.sync(*names)
        clock.advance()

    return sync
