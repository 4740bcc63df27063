"""The whole pipeline on the bundled sample sessions, between two made-up machines in one folder."""

import os
from pathlib import Path

import msgspec

from funes_assets.gate.trufflehog import find_program
from pipelines.runs import run_index, run_push
from pipelines.summary import IndexSummary
from recall_service.errors import ScanFailed
from recall_service.search.recall import Recaller
from recall_service.search.render import render_recall
from recall_service.search.request import RecallRequest, Reply
from recall_service.settings import GateSettings, Settings, load_settings
from recall_service.sync.bind import bind
from recall_service.sync.pull import pull
from recall_service.text import counted

SAMPLES = Path(__file__).with_name("samples")
FIRST_QUESTION = "why did we drop the job queue"
SECOND_QUESTION = "why is money stored as integer cents"


class Demo(msgspec.Struct, frozen=True, kw_only=True):
    agents: list[str]
    index: IndexSummary
    recall: Reply
    scanners: tuple[str, ...]
    published_blocks: int
    pulled_blocks: int
    second_recall: Reply


def run_demo(folder: Path) -> Demo:
    """`folder` gains two homes, `desktop` and `laptop`, and the `remote` that they share."""
    desktop, laptop, remote = _machine(folder, "desktop"), _machine(folder, "laptop"), str(folder / "remote")
    index = run_index(desktop, paths=[SAMPLES], own=True)
    recall = _ask(desktop, FIRST_QUESTION)
    bind(desktop, remote)
    [published] = run_push(desktop).done.values()
    bind(laptop, remote, read_only=True)
    pulled = pull(laptop)
    return Demo(
        agents=sorted(index.read.by_agent),
        index=index,
        recall=recall,
        scanners=desktop.gate.scanners,
        published_blocks=published.blocks,
        pulled_blocks=pulled.blocks,
        second_recall=_ask(laptop, SECOND_QUESTION),
    )


def render_demo(demo: Demo) -> str:
    scanned = (
        "The embedded scanner and TruffleHog both scanned them first."
        if "trufflehog" in demo.scanners
        else "Only the embedded scanner ran, as TruffleHog is not in use here. By default `funes push` needs both."
    )
    steps = [
        f"1. The desktop indexed {counted(demo.index.sessions, 'sample session')} of {', '.join(demo.agents)} "
        f"into {counted(demo.index.chunks, 'chunk')}.",
        f'$ funes recall "{FIRST_QUESTION}"\n{render_recall(demo.recall)}',
        f"2. It published {counted(demo.published_blocks, 'block')} to a folder.\n   {scanned}",
        f"3. A read-only laptop, with no transcripts of its own, pulled {counted(demo.pulled_blocks, 'block')}.",
        f'$ funes recall "{SECOND_QUESTION}"\n{render_recall(demo.second_recall)}',
    ]
    return "\n\n".join(steps)


def _machine(folder: Path, name: str) -> Settings:
    settings = load_settings(os.environ | {"FUNES_HOME": str(folder / name), "FUNES_HOST": name})
    try:
        find_program(settings)
    except ScanFailed:
        # Safe only here: what is published is our own samples, to a folder.
        return msgspec.structs.replace(settings, gate=GateSettings(scanners=("builtin",)))
    return settings


def _ask(settings: Settings, question: str) -> Reply:
    return Recaller(settings).recall(RecallRequest(query=question, k=2, neighbors=0))
