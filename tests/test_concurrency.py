import asyncio

import pytest

from bridge.concurrency import race


async def test_the_first_error_is_raised_once_the_others_have_ended():
    ended = []

    async def fails():
        raise ValueError

    async def slow_to_end():
        try:
            await asyncio.Future()
        finally:
            await asyncio.sleep(0)
            ended.append(True)

    with pytest.raises(ValueError):  # noqa: PT011
        await race(slow_to_end(), fails())
    assert ended


async def test_a_cancellation_wins_over_an_error_of_the_same_moment():
    started = asyncio.Event()

    async def fails_when_cancelled():
        started.set()
        try:
            await asyncio.Future()
        finally:
            raise ValueError

    task = asyncio.create_task(race(fails_when_cancelled()))
    await started.wait()
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
