"""How soon each screen of the web page is ready in Chromium, against a warm recall through the same server."""

import json
import os
import shutil
import statistics
from urllib.parse import urlencode

import httpx2
from playwright.sync_api import sync_playwright

from benchmarks.harness import Bench, Figure, seconds
from benchmarks.serving import served
from tests.support.browser_fixtures import NAMES, launch

ROUNDS = 9
# From the change of address until the screen's data is in and laid out.
OPEN = """(hash) => new Promise((resolve) => {
  const main = document.querySelector("main"), started = performance.now();
  new MutationObserver((_, observer) => {
    if (main.ariaBusy !== "false") return;
    observer.disconnect();
    main.offsetHeight;
    resolve(performance.now() - started);
  }).observe(main, { attributeFilter: ["aria-busy"] });
  location.hash = hash;
})"""
NOTE_FIRST_SCREEN = """new MutationObserver(() => {
  if (document.querySelector("main")?.ariaBusy === "false") window.readyAt ??= performance.now();
}).observe(document, { subtree: true, attributeFilter: ["aria-busy"] })"""


def measure(bench: Bench) -> list[Figure]:
    program = next(filter(None, (shutil.which(name, path=os.defpath) for name in NAMES)), None)
    if program is None:
        raise RuntimeError("This benchmark needs Chromium.")
    machine = bench.machine(like=bench.indexed.home)
    machine.funes("note", "save", "--project", "shop", stdin="# Deploys\nNever on a Friday.")
    sessions = json.loads(machine.funes("sessions", "--limit", 500, "--max-chars", 10**6, "--json"))["sessions"]
    longest = max(sessions, key=lambda session: session["blocks"])["session_id"]
    questions = [question["query"] for question in bench.questions]
    timings: dict[str, list[float]] = {}
    with (
        served(machine) as (_, url),
        httpx2.Client(base_url=url, trust_env=False, timeout=120) as http,
        sync_playwright() as playwright,
        launch(playwright, program) as browser,
    ):
        days = http.get("/api/calendar").json()
        page = browser.new_page()
        page.add_init_script(NOTE_FIRST_SCREEN)
        # The first round warms the server up. A question is never asked twice, in case an answer is kept.
        for asked, typed in zip(questions[: ROUNDS + 1], questions[ROUNDS + 1 :], strict=False):
            screens = {
                "search results": f"search?{urlencode({'q': typed})}",
                "latest sessions": "search",
                "exact matches": "search?q=timeout&exact=1",
                "the longest session": f"session?id={longest}",
                "the journal's busiest day": f"journal?day={max(days, key=days.get)}",
                "notes": "notes",
                "fleet": "fleet",
            }
            recall_s = seconds(lambda: http.get("/api/recall", params={"q": asked}).raise_for_status())  # noqa: B023
            page.goto("about:blank")
            page.goto(url)
            times = {
                "recall": recall_s * 1000,
                "a full load": page.wait_for_function("() => window.readyAt").json_value(),
            }
            for name, ms in (times | {name: page.evaluate(OPEN, f"#/{to}") for name, to in screens.items()}).items():
                timings.setdefault(name, []).append(ms)
    medians = {name: statistics.median(values[1:]) for name, values in timings.items()}
    recall_ms = medians.pop("recall")
    return [Figure(f"Web page: {name}", ms, "ms", "a warm recall", recall_ms) for name, ms in medians.items()]
