"""The system's Chromium and Firefox, behind the few calls that the tests of both need."""

import json
import shutil
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import Error, sync_playwright

from tests.harness import Process, free_port

VIEWERS_ZONE = "America/Los_Angeles"
_KEYS = {"Enter": "\ue007", "Tab": "\ue004", "ArrowDown": "\ue015"}


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, f"{names[0]} is not on PATH"
    return found


@contextmanager
def chromium_page(**options):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-gpu"])
        yield browser.new_context(**options).new_page()
        browser.close()


class Chromium:
    def __init__(self, page):
        self._page = page
        self.goto, self.back, self.move = page.goto, page.go_back, page.mouse.move
        self.click, self.type, self.press = page.mouse.click, page.keyboard.type, page.keyboard.press
        self.problems, self.hosts = [], set()
        page.on("pageerror", lambda error: self.problems.append(error))
        page.on("console", lambda line: "Content Security" in line.text and self.problems.append(line.text))
        page.on("request", lambda request: self.hosts.add(urlsplit(request.url).hostname))

    def resize(self, width, height):
        self._page.set_viewport_size({"width": width, "height": height})

    def evaluate(self, function, argument=None):
        try:
            return self._page.evaluate(function, argument)
        except Error as error:
            if "navigation" not in error.message:
                raise
            return None


class Firefox:
    """Speaks Marionette, Firefox's own protocol, as Playwright drives only a build of its own."""

    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self._call("NewSession")
        self.resize(1280, 800)

    def resize(self, width, height):
        self._call("SetWindowRect", width=width, height=height)

    def goto(self, url):
        self._call("Navigate", url=url)

    def back(self):
        self._call("Back")

    def evaluate(self, function, argument=None):
        return self._call("ExecuteScript", script=f"return ({function})(arguments[0])", args=[argument])[
            "value"
        ]

    def move(self, x, y):
        self._act("pointer", {"type": "pointerMove", "x": round(x), "y": round(y)})

    def click(self, x, y):
        self.move(x, y)
        self._act("pointer", {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0})

    def type(self, text):
        self._act("key", *({"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")))

    def press(self, key):
        self.type(_KEYS.get(key, key))

    def _act(self, device, *actions):
        self._call("PerformActions", actions=[{"type": device, "id": device, "actions": actions}])

    def _call(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        if error and "Document was unloaded" in error["message"]:
            return {"value": None}
        assert not error, error["message"]
        return result

    def _receive(self):
        length = b""
        while (digit := self._stream.read(1)) != b":":
            assert digit, "Firefox closed the connection"
            length += digit
        return json.loads(self._stream.read(int(length)))


@contextmanager
def firefox(folder):
    port = free_port()
    (folder / "user.js").write_text(f'user_pref("marionette.port", {port});')
    command = [
        program("firefox-esr", "firefox"),
        "--headless",
        "--marionette",
        "--no-remote",
        "--profile",
        str(folder),
    ]
    # Otherwise it would call its maker's services as it starts.
    offline = {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1", "HOME": str(folder), "TZ": VIEWERS_ZONE}
    process = Process(command, folder, env=offline, label="firefox", ready_log="Listening on port").start()
    try:
        with (
            socket.create_connection(("127.0.0.1", port), 60) as connection,
            connection.makefile("rwb") as stream,
        ):
            yield Firefox(stream)
    finally:
        process.kill()
