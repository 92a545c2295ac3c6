import pytest

from dev.proxy import open_proxy
from tests.kafka_admin import Admin


@pytest.fixture
def operator(kafka):
    return Admin(kafka)


@pytest.fixture
async def proxy(kafka):
    async with open_proxy(kafka.bootstrap) as proxy:
        yield proxy
