from contextlib import ExitStack

import pytest

from tests.tools.view.viewers import viewing


@pytest.fixture
def view():
    """Starts `trackscore view`."""
    with ExitStack() as stack:
        yield lambda *arguments, **environment: stack.enter_context(viewing(*arguments, **environment))
