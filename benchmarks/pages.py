"""How soon each screen of the web page is ready in Chromium, against a warm recall through the same server."""

import json
import os
import shutil
import statistics
from urllib.parse import urlencode

import httpx2
from playwright.sync_api import sync_playwright

from benchmarks.harness import LARGE_CHUNKS, Bench, Figure, Machine, seconds
from benchmarks.serving import served
from tests.support.browser_fixtures import NAMES, launch

WORDS = ("warning", "timeout", "README", "permission", "not found", "config", "migration", "TypeError", "lock", "retry")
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
# To the end of a session at a fast flick's pace. Gives the time that each frame took.
SCROLL = """async () => {
  const frames = [];
  for (let last = performance.now(); document.querySelector(".edge") && frames.length < 20000; ) {
    scrollBy(0, 150);
    await new Promise(requestAnimationFrame);
    frames.push(performance.now() - last);
    last = performance.now();
  }
  return frames;
}"""


def measure(bench: Bench) -> list[Figure]:
    corpus, large = bench.machine(like=bench.indexed.home), bench.machine(like=bench.million.home)
    questions = [question["query"] for question in bench.questions]
    return [*timings("The corpus", corpus, questions), *timings(f"{LARGE_CHUNKS:,} chunks", large, questions)]


def timings(size: str, machine: Machine, questions: list[str]) -> list[Figure]:
    program = next(filter(None, (shutil.which(name, path=os.defpath) for name in NAMES)), None)
    if program is None:
        raise RuntimeError("This benchmark needs Chromium.")
    machine.funes("note", "save", "--project", "shop", stdin="# Deploys\nNever on a Friday.")
    sessions = json.loads(machine.funes("sessions", "--limit", 500, "--max-chars", 10**6, "--json"))["sessions"]
    by_length = sorted(sessions, key=lambda session: -session["blocks"])
    longest = by_length[0]
    taken: dict[str, list[float]] = {}
    backlog_s = []
    with (
        served(machine) as (_, url),
        httpx2.Client(base_url=url, trust_env=False, timeout=1800) as http,
        sync_playwright() as playwright,
        launch(playwright, program) as browser,
    ):
        days = http.get("/api/calendar").json()
        project = {"project": longest["project"]}
        files = http.get("/api/page", params={"part": "project", **project}).json()["files"]
        page = browser.new_page()
        page.add_init_script(NOTE_FIRST_SCREEN)
        # The first round warms the server up. Nothing is asked for twice, in case an answer is kept.
        for asked, typed, word, long in zip(questions, questions[len(WORDS) :], WORDS, by_length, strict=False):
            screens = {
                "search results": f"search?{urlencode({'q': typed})}",
                "latest sessions": "search",
                "exact matches": f"search?q={word}&exact=1",
                "a long session": f"session?id={long['session_id']}",
                "the journal's busiest day": f"journal?day={max(days, key=days.get)}",
                "the middle of it": f"session?id={long['session_id']}&turn={long['last_seq'] // 2}",
                "projects": "projects",
                "a project": f"project?{urlencode({'name': longest['project']})}",
                "a file": f"blame?{urlencode({'path': files[0]['path'], **project})}",
                "notes": "notes",
                "fleet": "fleet",
            }
            recall_s = seconds(lambda: http.get("/api/recall", params={"q": asked}).raise_for_status())  # noqa: B023
            page.goto("about:blank")
            page.goto(f"{url}/healthz")
            empty_ms = page.evaluate("performance.getEntriesByType('navigation')[0].domComplete")
            page.goto(url)
            times = {
                "recall": recall_s * 1000,
                "empty": empty_ms,
                "a full load": page.wait_for_function("() => window.readyAt").json_value(),
            }
            for name, ms in (times | {name: page.evaluate(OPEN, f"#/{to}") for name, to in screens.items()}).items():
                taken.setdefault(name, []).append(ms)
            backlog_s.append(seconds(lambda: page.wait_for_selector("[data-complete]", timeout=0)))
        page.evaluate(OPEN, f"#/session?id={longest['session_id']}")
        frames = page.evaluate(SCROLL)
    medians = {name: statistics.median(values[1:]) for name, values in taken.items()}
    allowed = ("three warm recalls and an empty page", 3 * medians.pop("recall") + medians.pop("empty"))
    scrolling = f"{size}, the slowest frame in scrolling {longest['last_seq']:,} turns"
    return [
        *(Figure(f"{size}, web page: {name}", ms, "ms", *allowed) for name, ms in medians.items()),
        Figure(f"{size}, web page: fleet's backlog, which comes later", 1000 * statistics.median(backlog_s), "ms"),
        Figure(scrolling, max(frames, default=0), "ms", "the median frame", statistics.median(frames or [0])),
    ]
