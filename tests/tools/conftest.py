import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

_OFF = ("gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage")


@pytest.fixture(scope="session")
def chromium():
    program, driver = (
        shutil.which("chromium") or shutil.which("chromium-browser"),
        shutil.which("chromedriver"),
    )
    if not (program and driver):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "chromium or chromedriver is not on PATH"
        )
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in ["headless", "window-size=1400,1000", "no-first-run", *(f"disable-{part}" for part in _OFF)]:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Given the driver's path, Selenium downloads nothing and reports nothing.
    with webdriver.Chrome(options, Service(driver)) as chromium:
        yield chromium


@pytest.fixture
def browser(chromium):
    """Chromium in a new tab, so that no test depends on those that ran before it.

    A tab has its own storage, screen size and history. The history holds 50 entries, and when it is full
    Chromium drops those that a script made, however recent, so that Back would skip them.
    """
    first_tab = chromium.current_window_handle
    chromium.switch_to.new_window("tab")
    yield chromium
    chromium.close()
    chromium.switch_to.window(first_tab)
    # Reading the log empties it. It is shared by all tabs.
    chromium.get_log("browser")
