import pytest

from tests.saas.site import deployed


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """The example on SQLite, with one beat, worker and web server. Give each test tenants of its own."""
    with deployed(tmp_path_factory.mktemp("saas")) as site:
        for process in [site.beat(), site.worker(), site.web()]:
            process.wait_ready()
        yield site
