"""The dashboards' JSON, and its queries on a real Prometheus that scrapes two replicas."""

import asyncio
import json
import math
import random
import re
import subprocess
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from string import Template

import aiohttp
import pytest
import yaml
from aiohttp import web

from bridge.metrics import Metrics, Reading
from bridge.store import open_store
from dashboards.boards import BOARDS
from dev.toolchain import program
from tests.harness import free_port, until
from tests.outlets.test_pull_feeds import READERS, get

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
CHOSEN = GATEWAY | dict.fromkeys(["account", "feed", "endpoint"], ".*")
CHOSEN |= {"__range": "1h", "__rate_interval": "1m"}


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

    async def lines(self, query):
        """The labels of each line that a graph of the last minute draws."""
        span = {"start": time.time() - 60, "end": time.time(), "step": 1}
        found = await self.get("query_range", query=Template(query).substitute(CHOSEN), **span)
        return [each["metric"] for each in found["result"]]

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


async def test_with_hundreds_of_customers_each_graph_names_the_worst_few(tmp_path, aiohttp_server):
    names, metrics = [f"customer-{n}" for n in range(200)], Metrics()
    accounts, rng, worst = dict(zip(names, names, strict=True)), random.Random(1), names[137]
    metrics.configure(names, accounts, accounts, {})

    def readings():
        """Who is second worst changes at every scrape."""
        for name in names:
            badness = 1_000 if name == worst else rng.random()
            for kind in "feed", "endpoint":
                state = "running" if badness < 0.5 else "retrying"
                yield Reading(f"bridge_{kind}_state", {kind: name, "state": state}, 1)
            yield Reading("bridge_feed_last_poll_age_seconds", {"feed": name}, badness)
            yield Reading("bridge_feed_cursor_expiry_seconds", {"feed": name}, 2_000 - badness)
            yield Reading("bridge_endpoint_backlog_events", {"endpoint": name}, badness)

    async def scrape(request):
        for name in names:
            for _ in range(50 if name == worst else rng.randrange(3)):
                metrics.events_published.labels(name).inc()
                metrics.calls.labels(name, "refused").inc()
                metrics.endpoint(name).observe("rejected", 0.1, 0)
        return web.Response(body=b"".join(metrics.scrape()), content_type="text/plain")

    metrics.read_gauges_from(readings)
    app = web.Application()
    app.router.add_get("/metrics", scrape)
    server = await aiohttp_server(app)
    async with scraping([f"127.0.0.1:{server.port}"], tmp_path) as prometheus:
        enough = 'min(count_over_time(up{namespace="prod"}[1h])) >= 4'
        await until(lambda: prometheus.values(enough))
        drawn = {key: await prometheus.lines(query) for key, query in QUERIES.items()}

    assert max(map(len, drawn.values())) == 10
    for board, title in [
        ("feeds", "Feeds that are not running"),
        ("feeds", "Time since the last poll"),
        ("feeds", "Time until the cursor expires"),
        ("feeds", "Events published"),
        ("feeds", "Failed calls"),
        ("webhooks", "Backlog"),
        ("webhooks", "Failed requests"),
    ]:
        assert any(worst in labels.values() for labels in drawn[board, title, "A"]), title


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

            await prometheus.shows({"Published": 4, "Feeds": 1}, account=moved)

            # A customer's token expires.
            tokens[moved].block("token_expired")
            accounts[moved].emit()
            await prometheus.shows({"Waits for a customer": 1}, account=moved)

            async def without_data():
                return [key for key, query in QUERIES.items() if not await prometheus.values(query)]

            async def all_have_data():
                return not await without_data()

            with suppress(TimeoutError):
                await until(all_have_data, 10)
            assert await without_data() == []
            options = {
                variable["name"]: await prometheus.options(variable)
                for dashboard in DASHBOARDS.values()
                for variable in dashboard["templating"]["list"]
                if variable["type"] == "query"
            }
            assert options == {
                "namespace": ["prod", "staging"],
                "job": ["bridge"],
                "account": FEEDS,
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
