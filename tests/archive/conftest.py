"""An app on the test clock, with an archive in each kind of database."""

import pytest

from tests.core.conftest import clock, make_shop, rt, store  # noqa: F401
from tests.harness import MariaDBServer, PostgresServer
from tests.harness.archives import archive_on, sql, with_driver


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with PostgresServer(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb(tmp_path_factory):
    with MariaDBServer(tmp_path_factory.mktemp("mariadb")) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres", pytest.param("mariadb", marks=pytest.mark.slow)])
def url(request, tmp_path):
    """That of an empty database."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/archive.db"
    url = with_driver(request.getfixturevalue(request.param).url)
    sql(url, "DROP TABLE IF EXISTS routines_jobs, routines_waivers, routines_archive")
    return url


@pytest.fixture
def shop(make_shop, url):  # noqa: F811
    shop = make_shop()
    with archive_on(shop.rt, url):
        yield shop
