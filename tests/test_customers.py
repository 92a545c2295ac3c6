"""Customers join, break their files, repair them and leave, under traffic, on real processes."""

import asyncio
import itertools
import signal
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
import pytest
import yaml

from tests.cli.test_projects import command
from tests.harness import free_port, until
from tests.terminals import following

ROOT = Path(__file__).parents[1]
ADMIN_TOKEN = "an-admin-token-for-tests"


class Customer:
    def __init__(self, rig, name, receiver):
        self.name, self.receiver, self.sent = name, receiver, []
        self.token = rig.sim.add_account().add_token()
        self.path = rig.folder / "accounts" / f"{name}.yaml"

    def write(self, token=None, **settings):
        endpoint = self.receiver.endpoint(start="earliest", **settings)
        file = {"token": (token or self.token).secret, "endpoints": {"hooks": endpoint}}
        self.path.write_text(yaml.safe_dump(file))

    @property
    def is_polled(self):
        return any(subscription.started for subscription in self.token.subscriptions)

    @property
    def has_all(self):
        return set(self.sent) <= set(self.receiver.delivered)


def main_file(rig):
    (rig.folder / "accounts").mkdir()
    return rig.write_config(
        accounts={},
        accounts_dir="accounts",
        api_url=rig.sim.api_url,
        customer_destinations=["127.0.0.1"],
        admin_token=ADMIN_TOKEN,
    )


async def traffic(customers, seconds_apart):
    for turn in itertools.count():
        customer = customers[turn % len(customers)]
        if customer.is_polled:
            customer.sent += customer.token.account.emit()
        await asyncio.sleep(seconds_apart)


async def status(replica):
    headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    async with aiohttp.request("GET", f"{replica.url}/admin/v1/status", headers=headers) as answer:
        assert answer.status == 200
        return await answer.json()


async def refused(replica):
    return {fault["account"] for fault in (await status(replica))["faults"]} - {None}


@pytest.mark.parametrize("count", [6, pytest.param(200, marks=pytest.mark.long)])
async def test_each_receiver_gets_exactly_its_own_events(each_rig, receivers, count):
    rig, path = each_rig, main_file(each_rig)
    everyone = [Customer(rig, f"c{number}", receivers()) for number in range(count)]
    active, patience = list(everyone), 40 + count
    broken, victim, leaver, *_ = everyone
    for customer in everyone[: -count // 3]:
        customer.write()

    async def all_flow(customers):
        marks = [len(customer.sent) for customer in customers]
        await until(
            lambda: all(len(c.sent) > n for c, n in zip(customers, marks, strict=True)), patience
        )
        owed = [(c.receiver, c.sent[-1]) for c in customers]
        await until(lambda: all(last in each.delivered for each, last in owed), patience)

    async def refusals_are(names):
        async def shown():
            return await refused(first) == names

        await until(shown, patience)

    async with AsyncExitStack() as stack:
        ports = [free_port() for _ in range(2 if rig.bootstrap else 1)]
        replicas = [await stack.enter_async_context(rig.process("-c", path, port=p)) for p in ports]
        first = replicas[0]
        stack.callback(asyncio.create_task(traffic(active, max(0.02, 1 / count))).cancel)
        await all_flow(everyone[: -count // 3])

        for customer in everyone[-count // 3 :]:
            customer.write()
        await all_flow(everyone)

        broken.path.write_text("token_file: c0.token")
        copycat = Customer(rig, "a-copycat", receivers())
        copycat.write(token=victim.token)
        await refusals_are({broken.name, copycat.name})
        await all_flow(everyone)  # the last good version runs

        await replicas[-1].end(signal.SIGKILL)
        replicas[-1] = await stack.enter_async_context(rig.process("-c", path, port=ports[-1]))
        first = replicas[0]
        await until(lambda: replicas[-1].log.count("it is stopped") == 2)
        await all_flow(everyone[1:])

        broken.write()
        copycat.write()
        active.append(copycat)
        await refusals_are(set())
        await all_flow([broken, copycat])

        active.remove(leaver)
        await until(lambda: leaver.has_all)
        leaver.path.unlink()
        await until(lambda: not any(each.waiting for each in leaver.token.subscriptions))
        namesake = Customer(rig, leaver.name, receivers())
        namesake.write()
        await refusals_are({leaver.name})  # until the first of that name is erased
        namesake.path.unlink()
        await refusals_are(set())
        erase = "accounts", "erase", leaver.name, "--yes", "-c", path, "--url", first.url
        code, output = await command(*erase)
        assert code == 0, output
        namesake.write()
        active.append(namesake)
        await all_flow(active)
        last = {customer: set(customer.sent) for customer in (*active, leaver)}
        await until(
            lambda: all(ids <= set(c.receiver.delivered) for c, ids in last.items()), patience
        )

    for customer, owed in last.items():
        arrivals = customer.receiver.arrivals
        # A feed whose start a rebalance interrupts announces a gap, and takes a snapshot.
        received = {arrival.id for arrival in arrivals if not arrival.type.startswith("bridge.")}
        assert owed <= received <= set(customer.sent), customer.name
        assert {arrival.headers["ce-source"] for arrival in arrivals} == {f"/feeds/{customer.name}"}
        assert {arrival.headers["ce-account"] for arrival in arrivals} == {customer.name}
        assert len(customer.token.subscriptions) == 1


async def test_the_guide_works_as_written(tmp_path):
    async with following("docs/customers.md", tmp_path, (8080, 8090, 8091)) as terminals:
        shown = terminals.shown
        for block, word in (1, "tp_simulated"), (2, "Receiving"), (3, "listening"):
            await terminals.start(block, word)
        await terminals.succeeds(4)
        await until(lambda: "\n204 " in shown(2))
        await terminals.run(5)
        assert "did you mean token?" in shown(5)
        delivered = shown(2).count("\n204 ")
        await until(lambda: shown(2).count("\n204 ") > delivered)
        await terminals.succeeds(6)
