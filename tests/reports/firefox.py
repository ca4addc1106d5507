"""Drives Firefox by WebDriver BiDi, with the few methods of Playwright's `Page` that the checks use.

Playwright cannot: it opens every page with `emulation.setMediaFeaturesOverride`, which Firefox 153 lacks.
"""

import base64
import json
import re
import subprocess
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

PAPERS = {"A4": {"width": 21.0, "height": 29.7}, "Letter": {"width": 21.59, "height": 27.94}}  # in cm
OFFLINE = 'user_pref("network.dns.disabled", true);'
# BiDi emulates no medium, so the page's rules for the screen and for print are switched in its style sheets.
MEDIUM = """(medium) => {
  for (const rule of [...document.styleSheets].flatMap((sheet) => [...sheet.cssRules])) {
    if (!rule.media) continue;
    const written = (window.written ??= new Map());
    if (!written.has(rule)) written.set(rule, rule.media.mediaText);
    const [own] = written.get(rule).match(/^(screen|print)/) ?? [];
    if (own) rule.media.mediaText = own == medium ? written.get(rule).replace(own, "all") : "not all";
  }
}"""


class Firefox:
    """A browser with one tab. `events` has the tab's console messages and errors."""

    def __init__(self, socket):
        self.socket, self.ids, self.events = socket, count(), []
        self.send("session.new", capabilities={})
        self.context = self.send("browsingContext.create", type="tab")["context"]
        self.send("session.subscribe", events=["log.entryAdded"], contexts=[self.context])

    def send(self, method, **parameters):
        self.socket.send(json.dumps({"id": next(self.ids), "method": method, "params": parameters}))
        while (message := json.loads(self.socket.recv(timeout=300)))["type"] == "event":
            self.events.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    @contextmanager
    def visit(self, url):
        self.events = []
        self.send("browsingContext.navigate", context=self.context, url=url, wait="complete")
        yield self, self.events

    def evaluate(self, script, argument=None):
        """As in Playwright, a script whose value is a function is called with the argument."""
        result = self._evaluated(script)
        if result["type"] == "function":
            call = f"(async () => JSON.stringify(await ({script})({json.dumps(argument)}) ?? null))()"
            return json.loads(self._evaluated(call)["value"])
        return result.get("value")

    def _evaluated(self, expression):
        target = {"context": self.context}
        outcome = self.send("script.evaluate", expression=expression, target=target, awaitPromise=True)
        assert outcome["type"] == "success", outcome["exceptionDetails"]["text"]
        return outcome["result"]

    def set_viewport_size(self, size):
        self.send("browsingContext.setViewport", context=self.context, viewport=size)

    def emulate_media(self, media):
        self.evaluate(MEDIUM, media)

    def pdf(self, format):
        options = {"page": PAPERS[format], "shrinkToFit": False}
        return base64.b64decode(self.send("browsingContext.print", context=self.context, **options)["data"])


@contextmanager
def firefox(program, profile):
    (profile / "user.js").write_text(OFFLINE)
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            with connect(f"{address}/session", max_size=None, ping_interval=None, proxy=None) as socket:
                yield Firefox(socket).visit
        finally:
            process.terminate()
