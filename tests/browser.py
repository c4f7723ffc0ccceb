"""Headless Chromium, from Debian's chromium and chromium-driver packages."""

import os
import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver


@contextmanager
def chromium(width=1300, height=800):
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    disabled = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["headless", "no-first-run", f"window-size={width},{height}"]
    for flag in flags + [f"disable-{feature}" for feature in disabled]:
        options.add_argument(f"--{flag}")
    # Pages under test must work with no network, and the browser must not look for one.
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser
