"""The dashboards' JSON, and its queries on a real Prometheus that scrapes two replicas."""

import asyncio
import json
import math
import re
import subprocess
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from string import Template

import aiohttp
import pytest
import yaml

from bridge.store import open_store
from dashboards.boards import BOARDS
from dev.toolchain import program
from tests.harness import free_port, until
from tests.readers.test_pull_feeds import READERS, get

FOLDER = Path(__file__).parents[2] / "dashboards"
FILES = {path.stem: path.read_text() for path in FOLDER.glob("*.json")}
DASHBOARDS = {name: json.loads(text) for name, text in FILES.items()}
QUERIES = {
    (name, panel["title"], target["refId"]): target["expr"]
    for name, dashboard in DASHBOARDS.items()
    for panel in dashboard["panels"]
    for target in panel["targets"]
}
FEEDS = [f"account-{letter}" for letter in "abcdefgh"]  # enough accounts to fill every shard
GATEWAY = {"namespace": "prod", "job": "bridge"}
CHOSEN = GATEWAY | {"feed": ".*", "endpoint": ".*", "__range": "1h", "__rate_interval": "1m"}


def test_the_json_is_what_the_source_generates():
    generated = {board.name: board.to_json() for board in BOARDS}
    assert generated == FILES, "run `python -m dashboards`"


@pytest.mark.parametrize("name", sorted(DASHBOARDS))
def test_each_panel_is_explained_fits_the_grid_and_uses_only_declared_variables(name):
    declared = {variable["name"] for variable in DASHBOARDS[name]["templating"]["list"]}
    for panel in DASHBOARDS[name]["panels"]:
        assert panel["description"]
        assert panel["fieldConfig"]["defaults"]["unit"]
        assert panel["gridPos"]["x"] + panel["gridPos"]["w"] <= 24
        used = set(re.findall(r"\$\{?([a-z]+)", json.dumps(panel)))
        assert {"datasource", "namespace", "job"} <= used <= declared


class Prometheus:
    def __init__(self, session):
        self._session = session

    async def get(self, route, **parameters):
        async with self._session.get(f"/api/v1/{route}", params=parameters) as response:
            assert response.status == 200, await response.text()
            return (await response.json())["data"]

    async def is_ready(self):
        with suppress(aiohttp.ClientConnectionError):
            async with self._session.get("/-/ready") as response:
                return response.ok

    async def values(self, query, **chosen):
        found = await self.get("query", query=Template(query).substitute(CHOSEN | chosen))
        return [
            value for each in found["result"] if math.isfinite(value := float(each["value"][1]))
        ]

    async def shows(self, figures, **chosen):
        """Waits until the overview's panels of these titles have these values."""
        shown = {}

        async def agrees():
            for title in figures:
                shown[title] = await self.values(QUERIES["overview", title, "A"], **chosen)
            return shown == {title: [value] for title, value in figures.items()}

        with suppress(TimeoutError):
            await until(agrees)
        assert shown == {title: [value] for title, value in figures.items()}

    async def options(self, variable):
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        match = {"match[]": Template(selector).substitute(CHOSEN)}
        return await self.get(f"label/{label}/values", **match)


@asynccontextmanager
async def scraping(targets, folder):
    # The same replicas again as another gateway: a query that ignored its variables would double.
    jobs = [{"targets": targets, "labels": GATEWAY | {"namespace": n}} for n in ("prod", "staging")]
    settings = {
        "global": {"scrape_interval": "1s"},
        "scrape_configs": [{"job_name": "bridge", "static_configs": jobs}],
    }
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    address = f"127.0.0.1:{free_port()}"
    process = await asyncio.create_subprocess_exec(
        program("prometheus"), f"--web.listen-address={address}", "--log.level=warn", cwd=folder
    )
    try:
        async with aiohttp.ClientSession(f"http://{address}") as session:
            prometheus = Prometheus(session)
            await until(prometheus.is_ready)
            yield prometheus
    finally:
        process.kill()
        await process.wait()


def running_on(replica):
    return [name for name in FEEDS if replica.metric("feed_state", feed=name, state="running")]


async def exposition(replica):
    async with aiohttp.request("GET", replica.url / "metrics") as response:
        return await response.text()


async def test_every_query_has_data_and_adds_up_over_two_replicas(
    kafka_rig, receivers, agents, tmp_path
):
    rig, (well, picky, down) = kafka_rig, (receivers() for _ in range(3))
    down.answer = 503
    accounts = {name: rig.sim.add_account(name) for name in FEEDS}
    tokens = {name: account.add_token() for name, account in accounts.items()}
    settings = {
        "accounts": {name: rig.account_settings({name: {}}, tokens[name]) for name in FEEDS},
        "endpoints": {"well": well.endpoint(), "picky": picky.endpoint(), "down": down.endpoint()},
        "readers": READERS,
    }
    settings["endpoints"]["triage"] = agents.endpoint()
    agents.on_accept = lambda request: request.change("failed")
    addresses = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    (folder := tmp_path / "prometheus").mkdir()

    async def emit_to_each_feed():
        emitted = [event for account in accounts.values() for event in account.emit()]
        await well.has(emitted)
        await picky.has(emitted)
        return emitted

    async with (
        scraping(addresses, folder) as prometheus,
        rig.running(listen=addresses[0], **settings) as first,
    ):
        # A shard is fenced, and opens again.
        async with open_store(rig.config(**settings)) as intruder:
            await intruder.prepare()
            async with intruder.open_shard(0):
                pass
        await emit_to_each_feed()
        await until(lambda: first.metric("shard_failures_total", cause="fenced"))

        # Half of the tasks move, and their counters stay behind.
        async with rig.running(listen=addresses[1], wait=False, **settings) as second:
            await until(
                lambda: (
                    running_on(second) and sorted(running_on(first) + running_on(second)) == FEEDS
                )
            )
            moved = running_on(second)[0]
            # A rate needs a sample from before the next deliveries, on each endpoint's new owner.
            await prometheus.shows({"Replicas": 2, "Published": 8, "Backlog": 8})

            # A gap, an event with no ID, and one that a receiver never accepts.
            subscription = tokens[moved].subscriptions[-1]
            subscription.expire_cursors()
            subscription.end_poll()
            await until(lambda: second.metric("feed_gaps_total", feed=moved))
            accounts[moved].emit_raw(b"{}")
            (poison,) = accounts[moved].emit()
            picky.answer = lambda arrival: 400 if arrival.id == poison else 200
            await emit_to_each_feed()

            await get(second)
            published = sum(
                not each.type.startswith("bridge.request") for each in await rig.records()
            )
            assert published == 2 * len(FEEDS) + 2
            await prometheus.shows(
                {
                    "Published": published,
                    "Backlog": published,
                    "Lost: feed gaps": 1,
                    "Lost: endpoint gaps": 0,
                    "Set aside: unpublished": 1,
                    "Set aside: undelivered": 1,
                    "Replicas without store": 0,
                    "Tasks that nobody runs": 0,
                }
            )
            await prometheus.shows({"Published": 4, "Backlog": 0}, feed=moved, endpoint="well")

            assert [
                key for key, query in QUERIES.items() if not await prometheus.values(query)
            ] == []
            options = {
                variable["name"]: await prometheus.options(variable)
                for dashboard in DASHBOARDS.values()
                for variable in dashboard["templating"]["list"]
                if variable["type"] == "query"
            }
            assert options == {
                "namespace": ["prod", "staging"],
                "job": ["bridge"],
                "feed": FEEDS,
                "endpoint": ["down", "picky", "triage", "well"],
            }
            pages = [await exposition(replica) for replica in (first, second)]

    for page in pages:
        check = [program("promtool"), "check", "metrics"]
        subprocess.run(check, input=page, text=True, check=True, timeout=60)
    # A misspelt name would hide behind `or 0`, and an alert on it would never fire.
    sources = "".join([*QUERIES.values(), (FOLDER / "alerts.yaml").read_text()])
    used = {name.removesuffix("_bucket") for name in re.findall(r"\bbridge_\w+", sources)}
    assert used <= set(re.findall(r"^# TYPE (\w+)", pages[0], re.M))
