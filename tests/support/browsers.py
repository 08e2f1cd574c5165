"""A tab that is used with the pointer and the keys, in the same way in Chromium and in Firefox.

Playwright needs a build of Firefox of its own, so the usual one is driven through Marionette.
"""

import json
import socket
import subprocess
from contextlib import contextmanager

from support.waiting import LIMIT, until

# This counts the forms that are posted, delays answers, and can cut off the live updates.
_NETWORK = """() => {
  const send = window.fetch;
  Object.assign(window, { posts: 0, latency: 0, isCutOff: false });
  window.fetch = async (address, options) => {
    if (options.method === "POST") window.posts++;
    else if (window.isCutOff) throw new TypeError("cut off");
    const response = await send(address, options);
    await new Promise((resume) => setTimeout(resume, window.latency));
    return response;
  };
}"""
_FREE_POINT = """(selector) => {
  const node = document.querySelector(selector);
  node?.scrollIntoView({ block: "nearest" });
  const { x, y, width, height } = node?.getBoundingClientRect() ?? {};
  const point = [Math.round(x + width / 2), Math.round(y + height / 2)];
  const isFree = node?.contains(document.elementFromPoint(...point));
  return isFree && !node.closest("[aria-busy]") ? point : null;
}"""
_OFFLINE = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "app.update.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "services.settings.server": "data:,",
}


class Tab:
    """A subclass gives `load`, `run`, `press_pointer` and `press_keys`."""

    url = ""

    def visit(self, path, latency=0):
        self.load(self.url + path)
        self.shows("#connection", "Live")
        self.run(_NETWORK)
        self.set(latency=latency)

    def set(self, **values):
        self.run("(values) => { Object.assign(window, values); }", values)

    @property
    def posts(self):
        return self.run("() => window.posts")

    def get(self, selector, name="innerText"):
        return self.run("([it, name]) => document.querySelector(it)?.[name]", [selector, name])

    def shows(self, selector, text):
        until(lambda: text in (self.get(selector) or ""), f"{selector} to show {text!r}")

    def point(self, selector):
        """Wait until a click would reach the element, and return where it is."""
        return until(lambda: self.run(_FREE_POINT, selector), f"{selector} to take a click")

    def click(self, selector, again_after=None):
        """With `again_after`, click the same spot that many milliseconds later."""
        self.press_pointer(*self.point(selector), again_after)

    def type(self, selector, text):
        """Type at the end of what the field holds."""
        move = """(it) => {
          const field = document.querySelector(it);
          field.focus();
          if (field.type !== "number") field.setSelectionRange(1e6, 1e6);
        }"""
        self.run(move, selector)
        self.press_keys(text)


class ChromiumTab(Tab):
    def __init__(self, page):
        self.load, self.run, self.press_keys = page.goto, page.evaluate, page.keyboard.type
        self.page = page

    def press_pointer(self, x, y, again_after):
        self.page.mouse.click(x, y)
        if again_after is not None:
            self.page.wait_for_timeout(again_after)
            self.page.mouse.click(x, y)


class FirefoxTab(Tab):
    def __init__(self, firefox):
        self._firefox = firefox
        # A window of its own keeps it visible, and so live, beside another.
        self._handle = firefox.call("NewWindow", type="window")["handle"]

    def load(self, url):
        self._call("Navigate", url=url)

    def run(self, function, argument=None):
        script = f"return ({function})(arguments[0])"
        return self._call("ExecuteScript", script=script, args=[argument])["value"]

    def press_pointer(self, x, y, again_after):
        click = [{"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]
        again = [] if again_after is None else [{"type": "pause", "duration": again_after}, *click]
        self._perform("pointer", [{"type": "pointerMove", "x": x, "y": y}, *click, *again])

    def press_keys(self, text):
        keys = text.replace("\n", "\ue006")
        self._perform("key", [{"type": t, "value": k} for k in keys for t in ("keyDown", "keyUp")])

    def close(self):
        self._call("CloseWindow")
        self._firefox.call("SwitchToWindow", handle=self._firefox.first_window)

    def _perform(self, kind, actions):
        self._call("PerformActions", actions=[{"type": kind, "id": kind, "actions": actions}])

    def _call(self, command, **parameters):
        self._firefox.call("SwitchToWindow", handle=self._handle, focus=False)
        return self._firefox.call(command, **parameters)


class Marionette:
    """Each message is its length, a colon, and JSON."""

    def __init__(self, stream):
        self._stream = stream
        self._read()
        self.call("NewSession", acceptInsecureCerts=True)
        self.first_window = self.call("GetWindowHandle")["value"]

    def call(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%b" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._read()
        assert error is None, error
        return result

    def _read(self):
        length = b""
        while (digit := self._stream.read(1)).isdigit():
            length += digit
        return json.loads(self._stream.read(int(length)))


@contextmanager
def firefox(program, profile):
    preferences = _OFFLINE | {"marionette.port": 0}
    lines = (
        f"user_pref({json.dumps(name)}, {json.dumps(it)});" for name, it in preferences.items()
    )
    (profile / "user.js").write_text("\n".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            announced = profile / "MarionetteActivePort"
            port = until(lambda: announced.exists() and announced.read_text(), "Firefox to listen")
            with (
                socket.create_connection(("127.0.0.1", int(port)), LIMIT) as connection,
                connection.makefile("rwb") as stream,
            ):
                yield Marionette(stream)
        finally:
            process.terminate()
