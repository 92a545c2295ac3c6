import pytest
from aiohttp import web

from dev.proxy import open_proxy
from tests.kafka_admin import Admin
from tests.store.kafka_site import Issuer, Site


@pytest.fixture
def operator(kafka):
    return Admin(kafka)


@pytest.fixture
async def proxy(kafka):
    async with open_proxy(kafka.bootstrap) as proxy:
        yield proxy


@pytest.fixture
async def site(secure_kafka, name, tmp_path, aiohttp_server):
    issuer, app = Issuer(secure_kafka.password), web.Application()
    app.router.add_post("/token", issuer.grant)
    server = await aiohttp_server(app)
    return Site(secure_kafka, name, tmp_path, issuer, str(server.make_url("/token")))
