"""Real browsers for the reports' tests.

Beside Selenium's own methods, each browser has:

- ``resize(width, height)``, which sets the viewport exactly, and ``resize()``, which restores it.
- ``errors()``, the console's errors, uncaught exceptions and breaches of the page's content
  security policy since the last call.
- ``downloads``, the folder in which downloads land. They take a moment, and Firefox first makes
  an empty file of the final name.
"""

import os
import shutil
import threading
from contextlib import ExitStack
from functools import cache

import pytest
from selenium import webdriver

DESKTOP = 1280, 900


class Chromium(webdriver.Chrome):
    programs = "chromium", "chromedriver"

    def __init__(self, program, driver, downloads):
        self.downloads = downloads
        options = webdriver.ChromeOptions()
        options.binary_location = program
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        preferences = {
            "download.default_directory": str(downloads),
            "profile.default_content_setting_values.automatic_downloads": 1,
        }
        options.add_experimental_option("prefs", preferences)
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0
        flags = ["headless", "disable-background-networking", "disable-component-update"]
        for flag in flags + ["no-sandbox"] * as_root:
            options.add_argument(f"--{flag}")
        super().__init__(options, webdriver.ChromeService(driver))

    def resize(self, width=DESKTOP[0], height=DESKTOP[1]):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        _await_frame(self)

    def errors(self):
        _await_frame(self)
        return [entry["message"] for entry in self.get_log("browser")]


class Firefox(webdriver.Firefox):
    programs = "firefox", "geckodriver"

    # WebDriver itself turns off updates, telemetry and most other traffic.
    _OFFLINE = (
        ("network.dns.disabled", True),
        ("network.captive-portal-service.enabled", False),
        ("network.connectivity-service.enabled", False),
        ("dom.push.connection.enabled", False),
        ("media.gmp-manager.updateEnabled", False),
        ("extensions.systemAddon.update.enabled", False),
        ("services.settings.server", "data:,#remote-settings-dummy/v1"),
    )
    _END_OF_LOG = "The log ends here."

    def __init__(self, program, driver, downloads):
        self.downloads = downloads
        options = webdriver.FirefoxOptions()
        options.binary_location = program
        options.enable_bidi = True
        options.add_argument("-headless")
        preferences = {
            "browser.download.folderList": 2,  # the folder below
            "browser.download.dir": str(downloads),
            "browser.download.alwaysOpenPanel": False,  # the panel would take the keyboard
            "browser.download.viewableInternally.enabledTypes": "",  # or an SVG opens in a tab
        }
        for name, value in [*self._OFFLINE, *preferences.items()]:
            options.set_preference(name, value)
        # Without this variable, a release of Firefox ignores `services.settings.server`.
        environment = os.environ | {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
        super().__init__(options, webdriver.FirefoxService(driver, env=environment))
        self.command_executor.client_config.websocket_interval = 0.005
        self._errors, self._log_ended = [], threading.Event()
        self.script.add_console_message_handler(self._note)
        self.script.add_javascript_error_handler(self._note)

    def _note(self, entry):
        if entry.text == self._END_OF_LOG:
            self._log_ended.set()
        elif entry.level == "error":
            self._errors.append(entry.text)

    def resize(self, width=DESKTOP[0], height=DESKTOP[1]):
        viewport = {"width": width, "height": height}
        self.browsing_context.set_viewport(self.current_window_handle, viewport)
        _await_frame(self)

    def errors(self):
        # The log comes by another channel than the replies, so a last line shows that all is in.
        _await_frame(self)
        self._log_ended.clear()
        self.execute_script("console.info(arguments[0])", self._END_OF_LOG)
        assert self._log_ended.wait(20), "Firefox's log did not arrive"
        errors, self._errors = self._errors, []
        return errors


def _await_frame(browser):
    """Lets the page run the handlers of what has just happened."""
    browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")


@pytest.fixture(scope="session")
def start_browser(tmp_path_factory):
    """Starts a browser when it is first asked for, and keeps it for the rest of the tests.

    With a parameter on this fixture, pytest would restart the browser at each change of kind.
    """

    @cache
    def start(kind):
        paths = [shutil.which(name) for name in kind.programs]
        # Given no path, Selenium would try to download the program.
        if not all(paths):
            stop = pytest.fail if os.environ.get("ANYPCA_NEEDS_BROWSER") else pytest.skip
            stop(f"{' and '.join(kind.programs)} are not both on the path")
        return running.enter_context(kind(*paths, tmp_path_factory.mktemp("downloads")))

    with ExitStack() as running:
        yield start


@pytest.fixture(params=[Chromium, Firefox], ids=["chromium", "firefox"])
def browser(request, start_browser):
    """A blank page of a desktop's size, with no errors or downloads left from another test."""
    browser = start_browser(request.param)
    browser.get("about:blank")
    browser.resize()
    browser.errors()
    for file in browser.downloads.iterdir():
        file.unlink(missing_ok=True)
    return browser
