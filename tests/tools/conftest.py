import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

_OFF = ("gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage")


@pytest.fixture(scope="session")
def browser():
    chromium, driver = (
        shutil.which("chromium") or shutil.which("chromium-browser"),
        shutil.which("chromedriver"),
    )
    if not (chromium and driver):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "chromium or chromedriver is not on PATH"
        )
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in ["headless", "window-size=1400,1000", "no-first-run", *(f"disable-{part}" for part in _OFF)]:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Given the driver's path, Selenium downloads nothing and reports nothing.
    with webdriver.Chrome(options, Service(driver)) as browser:
        yield browser
