"""The output that the manual shows is what the product prints for the demo's sessions."""

import json
import re
import shlex
from pathlib import Path

import pytest

from funes_assets.embedding.fill import embed_pending
from funes_assets.ingest.run import ingest
from pipelines.demo import SAMPLES
from tests.support.resident import started

ROOT = Path(__file__).parents[2]


@pytest.fixture
def desktop(new_host):
    host = new_host("desktop")
    ingest(host.settings, paths=[SAMPLES], own=True)
    assert embed_pending(host.settings).unavailable is None
    started(host.settings.home)
    return host


def timeless(text):
    """Without line breaks, and without the ages that change from day to day."""
    return re.sub(r"\d+ \w+ ago", "some time ago", " ".join(text.split()))


def test_the_readmes_reminder_and_the_manuals_replies_are_real(desktop):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    prompt, shown = re.search(r'prompt\sis\s"(.*?)".*?```text\n(.*?)```', readme, re.DOTALL).groups()
    (folder := desktop.home / "storefront").mkdir()
    payload = json.dumps({"session_id": "live", "cwd": str(folder), "prompt": prompt})

    # On a busy machine the hook may be late, and then says nothing.
    replies = (desktop.run("hook", "--agent", "claude", "--event", "prompt", stdin=payload) for _ in range(40))

    reply = json.loads(next(filter(None, replies)))
    assert timeless(reply["hookSpecificOutput"]["additionalContext"]) == timeless(shown)
    for page in ("recall.md", "work.md"):
        text = (ROOT / "docs" / page).read_text(encoding="utf-8")
        command, shown = re.search(r"```console\n\$ funes (.*?)\n(.*?)```", text, re.DOTALL).groups()
        printed = timeless(desktop.run(*shlex.split(command)))
        assert [part for part in shown.split("\n…\n") if timeless(part) not in printed] == []
