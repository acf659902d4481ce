"""The last release's server has other defaults, so a client must never take its scores."""

import pytest

from benchmarks.releases import LAST_RELEASE, check_out
from tests.support.rows import BOX_ROW
from tests.support.servers import Server
from trackscore import Client, ServerTooOldError


def test_an_older_server_is_refused_even_by_a_client_that_masks(tmp_path):
    environment = check_out(LAST_RELEASE, tmp_path) or pytest.skip(f"the history lacks {LAST_RELEASE}")
    with (
        Server(env=environment) as server,
        Client(server.target, on_error="mask") as client,
        pytest.raises(ServerTooOldError, match="upgrade"),
    ):
        client.score(BOX_ROW, ["<answer>[]</answer>"])
