import asyncio
import itertools

import pytest

from tests.support.rows import BOX_ROW, check_numbered, numbered_pairs
from tests.support.servers import closed_port
from trackscore import AsyncClient, InvalidRowError, ServerUnavailableError


async def collect(results, count=None):
    collected = []
    async for scores in results:
        collected.append(scores)
        if len(collected) == count:
            break
    return collected


async def slowly(pairs):
    for pair in pairs:
        await asyncio.sleep(0.001)
        yield pair


@pytest.mark.parametrize("form", [iter, slowly])
def test_groups_come_back_in_order_from_either_kind_of_iterable(server, form):
    async def main():
        async with AsyncClient(server.target) as client:
            return await collect(client.score_groups(form(numbered_pairs(range(300)))))

    check_numbered(asyncio.run(main()), 300)


def test_one_client_serves_concurrent_calls_on_one_loop_after_another(server):
    client = AsyncClient(server.target)

    async def main():
        return await asyncio.gather(*(client.score(*pair) for pair in numbered_pairs(range(200))))

    check_numbered(asyncio.run(main()), 200)
    check_numbered(asyncio.run(main()), 200)
    asyncio.run(client.close())


def test_an_endless_input_is_read_only_a_little_ahead(server):
    counter = itertools.count()

    async def main():
        async with AsyncClient(server.target, max_pending_groups=8) as client:
            results = client.score_groups(numbered_pairs(counter))
            collected = await collect(results, 50)
            await asyncio.sleep(0.2)
            await results.aclose()
            return collected

    check_numbered(asyncio.run(main()), 50)
    assert next(counter) <= 50 + 8 + 1


def test_errors_are_raised_or_masked_as_in_the_blocking_client(server):
    def pairs():
        yield {"objects": 1}, ["x"]
        raise KeyError("from the dataset")

    async def main():
        async with AsyncClient(server.target) as client:
            with pytest.raises(InvalidRowError, match="objects must be a list"):
                await client.score({"objects": 1}, ["x"])
        async with AsyncClient(server.target, on_error="mask") as client:
            results = client.score_groups(pairs())
            assert (await anext(results))[0].reward is None
            with pytest.raises(KeyError):
                await anext(results)

    asyncio.run(main())


def test_waiting_for_a_missing_server_neither_blocks_the_loop_nor_lasts():
    async def main(target):
        async with AsyncClient(target, timeout_seconds=1) as client:
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(client.score(BOX_ROW, [""]), 0.1)
            with pytest.raises(ServerUnavailableError):
                await client.score(BOX_ROW, [""])

    with closed_port() as target:
        asyncio.run(main(target))
