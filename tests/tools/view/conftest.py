from contextlib import ExitStack

import pytest

from tests.tools.view.pages import Page
from tests.tools.view.viewers import viewing


@pytest.fixture
def view():
    """Starts `trackscore view`."""
    with ExitStack() as stack:
        yield lambda *arguments, **environment: stack.enter_context(viewing(*arguments, **environment))


@pytest.fixture
def page(browser, view):
    yield Page(browser)
    logged = [entry for entry in browser.get_log("browser") if entry["source"] != "network"]
    loaded = browser.execute_script(
        "return performance.getEntriesByType('resource').map((item) => item.name)"
    )
    assert logged == [] and all(address.startswith("http://127.0.0.1:") for address in loaded)
