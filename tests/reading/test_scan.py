import random

import pyarrow.compute as pc
import pytest

from recall_service.browse import literals, ngrams, whole_texts
from recall_service.browse.literals import Needle, latest_holders
from recall_service.browse.reads import READS
from recall_service.browse.scan import ScanRequest, scan_latest, scan_text
from recall_service.store.writer import delete_blocks, put_blocks, rechunk
from tests.support.blocks import MORNING_MS, block, session


def scan(memory, text, **arguments):
    return READS["scan"].answer(memory, {"text": text, **arguments})


@pytest.mark.parametrize("batch_rows", [3, 8192])
def test_scan_finds_exactly_what_python_finds_wherever_chunks_and_batches_were_cut(memory, monkeypatch, batch_rows):
    monkeypatch.setattr(whole_texts, "BATCH_ROWS", batch_rows)
    rng = random.Random(batch_rows)
    texts = ["".join(rng.choices("ab .é😀\n", k=rng.choice([5, 150, 900]))) for _ in range(12)]
    rechunk(memory, 200)
    put_blocks(memory, session(*texts))
    starts = memory.select(["seq", "start"], "start > 0").to_pylist()
    across = [texts[cut["seq"]][cut["start"] - 4 : cut["start"] + 5] for cut in rng.sample(starts, 5)]
    between_blocks = texts[0][-5:] + texts[1][:5]

    for needle in [*across, between_blocks, "ab", max(texts, key=len)[20:700]]:
        found = {match.seq: match.count for match in scan(memory, needle).matches}
        assert found == {seq: text.count(needle) for seq, text in enumerate(texts) if needle in text}


def test_the_text_is_a_literal_and_case_is_optional(memory):
    put_blocks(memory, session("a.c '; DROP-- \\E 100%_ (x", "abc ÉCHEC"))

    assert [scan(memory, text).total for text in ("a.c", "'; DROP--", "\\E", "%_", "(x", "échec")] == [1] * 5 + [0]
    assert [match.found for match in scan(memory, "échec", ignore_case=True).matches] == ["ÉCHEC"]


def test_all_sessions_come_latest_first_and_one_session_in_reading_order(memory):
    put_blocks(memory, [*session("fig", "fig", "fig", session_id="first"), block("fig", 7, "other", agent="pi")])

    page = scan(memory, "fig", limit=3)

    assert ([match.seq for match in page.matches], page.total) == ([7, 2, 1], 4)
    assert [match.seq for match in scan(memory, **page.next.arguments).matches] == [0]
    assert [match.seq for match in scan(memory, "fig", session_id="fir").matches] == [0, 1, 2]
    assert [match.seq for match in scan(memory, "fig", agent="pi").matches] == [7]
    assert scan(memory, "fig", offset=9).matches == []


def test_a_matchs_get_call_shows_the_string_however_deep_it_lies(memory):
    filler = "filler " * 9000
    put_blocks(memory, [block(filler), block("the needle", place=1), block(f"{filler}needle{filler}", place=2)])

    matches = scan(memory, "needle").matches

    assert len(matches) == 2
    for match in matches:
        assert "needle" in READS["get"].answer(memory, match.get.arguments).blocks[0].text


def test_the_index_of_grams_hides_no_match_in_any_case_spacing_or_colour(memory, monkeypatch):
    monkeypatch.setattr(ngrams, "PAGE_BYTES", 64)
    rng = random.Random(1)
    pieces = [*"abcdefghijklmnopqrstuvwxyzABCDEF0123./é\u212aſẞΣς中", " ", "\n", "\xa0", "\x1b[31m"]
    texts = ["".join(rng.choices(pieces, k=rng.choice([2, 40, 700]))) for _ in range(30)]
    rechunk(memory, 200)
    put_blocks(memory, session(*texts)[:20])
    put_blocks(memory, session(*texts)[20:])
    delete_blocks(memory, "seq = 3")
    texts[3], narrowed = "-", 0

    for text in [text for text in texts if text != "-"] * 2:
        start = rng.randrange(len(text))
        typed = text[start : start + rng.choice([3, 6, 12, 300])]
        for needle in (Needle(typed, False, False), Needle(" ".join(typed.lower().split(" ")), True, True)):
            holding = pc.match_substring_regex(texts, options=needle.options())
            found = latest_holders(memory, needle, None, 99, counting=True).leading["seq"].to_pylist()
            assert sorted(found) == pc.indices_nonzero(holding).to_pylist()
        narrowed += len(ngrams.find_candidates(memory, memory.chunks(), typed)) < len(texts) / 3
    assert narrowed > len(texts) / 2


@pytest.mark.parametrize("role", [None, "user"])
def test_the_latest_matches_are_the_same_when_the_rest_are_not_counted(memory, monkeypatch, role):
    monkeypatch.setattr(literals, "FEW_ROWS", 0)  # So that counting streams every row.
    rng = random.Random(2)
    words = ("fig tree", "plum tree")
    put_blocks(
        memory,
        [
            block(rng.choice(words), seq, role=rng.choice(("user", "tool")), ts_ms=MORNING_MS + rng.randrange(99))
            for seq in range(400)
        ],
    )

    for offset in (0, 3, 190):
        request = ScanRequest(text="fig", role=role, limit=3, offset=offset)
        some, every = scan_latest(memory, request), scan_text(memory, request)

        assert (some.matches, some.next) == (every.matches, every.next)
        assert some.total == every.total if some.is_counted else offset + 3 < some.total < every.total
        assert some.is_counted == (offset == 190)
