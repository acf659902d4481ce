"""A program that scores and forks, again and again. Its argument is the server's address."""

import os
import sys
import warnings

from tests.support.rows import check_numbered, numbered_pairs
from trackscore import Client

warnings.filterwarnings("ignore", ".*use of fork")
with Client(sys.argv[1]) as client:
    for _ in range(25):
        check_numbered(client.score_groups(numbered_pairs(range(4))), 4)
        if not os.fork():
            check_numbered(client.score_groups(numbered_pairs(range(4))), 4)
            os._exit(0)
        assert os.wait()[1] == 0
