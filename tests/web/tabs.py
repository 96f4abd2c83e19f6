"""A served dashboard, and what a person does in a tab of either browser."""

import socket
import threading
from contextlib import contextmanager

import uvicorn

from tests.harness import wait_until

# What a control would do, and where it is.
CONTROL = """selector => {
    const element = document.querySelector(selector), { x, y } = element?.getBoundingClientRect() ?? {};
    const { post = null, body = null } = element?.dataset ?? {};
    return element && [element.getAttribute("href"), post, body, x, y];
}"""
FILL = """([selector, text]) => {
    const box = document.querySelector(selector);
    box.focus();
    box.value = text;
    box.dispatchEvent(new Event("input", { bubbles: true }));
}"""


@contextmanager
def serving(app, port=0):
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


class Tab:
    def __init__(self, browser, site):
        self._browser, self._site = browser, site
        self.type, self.press, self.back = browser.type, browser.press, browser.back

    def open(self, path):
        self._browser.move(1, 1)
        self._browser.goto(self._site + path)

    def read(self, selector, property="textContent"):
        return self._browser.evaluate(f"s => document.querySelector(s)?.{property} ?? null", selector)

    def texts(self, selector):
        return self._browser.evaluate(
            "s => [...document.querySelectorAll(s)].map(e => e.textContent)", selector
        )

    def control(self, selector):
        return self._browser.evaluate(CONTROL, selector)

    def hover(self, selector):
        self.read(selector, "scrollIntoView({ block: 'nearest' })")
        box = self.read(selector, "getClientRects()[0].toJSON()")
        self._browser.move(*(point := (box["x"] + min(box["width"] / 2, 20), box["y"] + box["height"] / 2)))
        return point

    def click(self, selector):
        self._browser.click(*self.hover(selector))

    def act(self, selector):
        """Press a button, and answer its question if it has one."""
        self.wait_for("body:not([data-busy])")
        self.click(selector)
        if self.read("#ask[open]"):
            self.wait_for("#confirm:enabled")
            self.click("#confirm")
        self.wait_for("body:not([data-busy])")

    def fill(self, **texts):
        for name, text in texts.items():
            self._browser.evaluate(FILL, [f"main :is([name={name}], #{name})", text])

    def value(self, name):
        return self.read(f"main :is([name={name}], #{name})", "value")

    def click_at(self, point):
        self._browser.click(*point)

    def leave(self):
        self._browser.move(1, 1)

    def update(self):
        """Bring the next live update forward, as coming back to the tab does, and wait until it is shown."""
        for _ in range(2):  # The first may be one that was already on its way.
            self.read("main", "toggleAttribute('data-old')")
            self.read("main", "dispatchEvent(new Event('visibilitychange', { bubbles: true }))")
            self.wait_for("main:not([data-old])")

    def wait_for(self, selector, text=""):
        wait_until(
            lambda: (found := self.read(selector)) is not None and text in found,
            15,
            what=selector,
            interval=0.01,
        )
