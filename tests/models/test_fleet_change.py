"""A model change across two hosts, with real models. Both are 384 wide, so a mix-up would raise no error."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from funes_assets.embedding.change import reembed, rollback
from funes_assets.embedding.fill import embed_pending
from recall_service.search.recall import Recaller
from recall_service.search.request import RecallRequest

E5 = "intfloat/e5-small-v2"
ANSWER = "The physician prescribed antibiotics for the patient's infection."
FILLER = [f"Bump the version number of package {number} and rename its logo file." for number in range(40)]


def best(recaller):
    """The query shares no word with its answer, so only a query and vectors of one model find it."""
    return recaller.recall(RecallRequest(query="doctor gave medicine")).hits[0].text


@pytest.mark.slow
def test_recalls_on_two_hosts_stay_right_throughout_a_change_and_its_rollback(peer, folder):
    desk, laptop = peer("desk").bind(folder), peer("laptop").bind(folder)
    for host, texts in ((laptop, [ANSWER]), (desk, FILLER)):
        host.write(*texts, session_id=host.settings.host)
        embed_pending(host.settings)
        host.push()
    laptop.pull()
    first, over = desk.memory.state.model, threading.Event()

    def keep_recalling(host):
        recaller, answers = Recaller(host.settings), []
        while not over.wait(0.02):
            answers.append(best(recaller))
        return answers

    with ThreadPoolExecutor(2) as pool:
        loops = [pool.submit(keep_recalling, host) for host in (desk, laptop)]
        try:
            reembed(desk.settings, E5)
            laptop.write("My automobile needs fresh tyres.", session_id="meanwhile")
            embed_pending(laptop.settings)
            laptop.push()
            desk.push()
            laptop.pull()
            embed_pending(laptop.settings)
            assert folder.manifest()["model"]["name"] == laptop.memory.state.model.name == E5
            assert (best(Recaller(laptop.settings)), laptop.pending()) == (ANSWER, 0)
            assert "My automobile needs fresh tyres." in desk.texts()

            rollback(desk.settings)
            desk.push()
            laptop.pull()
        finally:
            over.set()

    assert [set(loop.result()) for loop in loops] == [{ANSWER}, {ANSWER}]
    assert (laptop.memory.state.model, laptop.pending()) == (first, 0)
