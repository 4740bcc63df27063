import sys
import time

import pytest

from recall_service.browse.journal import Scope, active_days
from recall_service.browse.reads import READS
from recall_service.errors import BadInput
from recall_service.search.recall import Recaller
from recall_service.search.render import render_recall
from recall_service.search.request import RecallRequest
from recall_service.store.filters import Filters
from recall_service.store.writer import put_blocks
from recall_service.text import ASK_MARK
from recall_service.times import DAY_MS, iso, now_ms, parse_bound
from tests.support.blocks import MORNING_MS, block, session

WEEK = {"since": "2026-10-18", "until": "2026-10-24"}


@pytest.fixture(autouse=True)
def set_zone():
    with pytest.MonkeyPatch.context() as patch:

        def set_zone(zone):
            patch.setenv("TZ", zone)
            time.tzset()

        set_zone("UTC0")
        yield set_zone
    time.tzset()


def journal(memory, **arguments):
    return READS["journal"].answer(memory, arguments)


def call(tool, text, seq=1, **fields):
    return block(text, seq, block_type="tool_use", tool_name=tool, cwd="/srv/shop", **{"place": 1} | fields)


def test_an_entry_has_the_ask_the_ending_the_files_and_the_call_that_reads_it(memory):
    put_blocks(
        memory,
        [
            *session("Fix the cart", "Looking.", "yes", "Totals are right now."),
            call("Edit", "file_path: /srv/shop/cart.py\nold_string: a"),
            call("Read", "file_path: /srv/shop/only-read.py", place=2),
            call("Write", "file_path: /srv/shop/test_cart.py", session_id="helper", parent_session_id="s1"),
            block("Now the tax", 4, ts_ms=MORNING_MS + DAY_MS),
            *session("Write a post", "Drafted.", session_id="s2", project="blog", agent="pi", host="laptop"),
        ],
    )

    reply = journal(memory, **WEEK)

    blog, monday, tuesday = reply.entries
    assert (blog.project, blog.agent, blog.host) == ("blog", "pi", "laptop")
    assert (monday.asked, monday.ending) == (["Fix the cart", "yes"], "Totals are right now.")
    assert sorted(monday.files) == ["cart.py", "test_cart.py"]
    assert (tuesday.day, tuesday.asked, tuesday.files) == ("2026-10-20", ["Now the tax"], [])
    text = READS["journal"].render(reply, None)
    headings = [line for line in text.splitlines() if line.startswith("##")]
    assert headings == ["## Monday 2026-10-19", "### blog", "### shop", "## Tuesday 2026-10-20", "### shop"]
    assert "`→ get s1 --from 0 --to 3`" in text
    assert active_days(memory, Scope()) == {"2026-10-19": 2, "2026-10-20": 1}
    assert active_days(memory, Scope(agent="pi")) == {"2026-10-19": 1}
    assert journal(memory, **journal(memory, limit=2, **WEEK).next.arguments).entries == [tuesday]


def test_days_are_local_and_the_default_is_today(memory, set_zone):
    just_past_midnight_in_nepal = MORNING_MS + (9 * 60 + 16) * 60_000
    put_blocks(memory, [block("late", ts_ms=just_past_midnight_in_nepal), block("now", 0, "s2", ts_ms=now_ms())])
    set_zone("NPT-5:45")

    assert [entry.started for entry in journal(memory, **WEEK).entries] == ["2026-10-20T00:01+05:45"]
    assert [entry.asked for entry in journal(memory).entries] == [["now"]]


def test_a_quiet_day_names_the_last_busy_one_and_a_bad_day_is_refused(memory):
    put_blocks(memory, session("ask"))

    assert "last day with any is 2026-10-19" in READS["journal"].render(journal(memory, until="2020-01-01"), None)
    with pytest.raises(BadInput, match="not a day"):
        journal(memory, since="Monday")
    with pytest.raises(BadInput, match="Swap"):
        journal(memory, since="2026-10-20", until="2026-10-19")


def test_quoted_text_cannot_add_html_images_or_headings_to_the_markdown(memory):
    put_blocks(memory, session("<img src=x> ![a](http://x)\n# Heading `<kept>` ``<b>`"))

    text = READS["journal"].render(journal(memory, **WEEK), None)

    assert "- Asked: “\\<img src=x> !\\[a](http://x) # Heading `<kept>` \\`\\`\\<b>\\`”" in text


def test_an_agent_retells_the_journal_and_is_not_started_for_an_empty_one(memory, new_host, tmp_path):
    program = tmp_path / "bin" / "pi"
    program.parent.mkdir()
    program.write_text(
        f"#!{sys.executable}\nopen({str(tmp_path / 'prompt')!r}, 'w').write(open(0).read())\nprint('I did.')"
    )
    program.chmod(0o755)
    host = new_host("desk", PATH=str(program.parent), FUNES_HOME=str(memory.folder.parent))
    put_blocks(memory, session("Fix the cart", "Fixed."))

    assert "No work is recorded" in host.run("journal", "--until", "2020-01-01", "--with", "pi")
    assert not (tmp_path / "prompt").exists()
    assert "I did." in host.run("journal", "--until", "2026-10-19", "--with", "pi")
    prompt = (tmp_path / "prompt").read_text()
    assert prompt.startswith(ASK_MARK)
    assert "Fix the cart" in prompt


@pytest.mark.parametrize(
    ("zone", "day", "first", "last"),
    [
        ("America/Los_Angeles", "2026-06-12", "2026-06-12T07:00:00Z", "2026-06-13T06:59:59.999Z"),
        ("America/Los_Angeles", "2026-11-01", "2026-11-01T07:00:00Z", "2026-11-02T07:59:59.999Z"),
        ("America/Santiago", "2026-09-06", "2026-09-06T04:00:00Z", "2026-09-07T02:59:59.999Z"),
        ("Asia/Tokyo", "2026-06-12T09:30:00", "2026-06-12T00:30:00Z", "2026-06-12T00:30:00.999Z"),
        ("Asia/Tokyo", "2026-06-12T09:30:00Z", "2026-06-12T09:30:00Z", "2026-06-12T09:30:00.999Z"),
        ("Asia/Tokyo", "0001-01-01", "0001-01-01T00:00:00Z", "0001-01-01T23:59:59.999Z"),
    ],
)
def test_a_date_without_a_zone_is_local_even_when_the_clocks_change(set_zone, zone, day, first, last):
    set_zone(zone)

    assert (iso(parse_bound(day, end=False)), iso(parse_bound(day, end=True))) == (first, last)


def test_the_day_that_recall_prints_is_the_day_that_its_filters_take(settings, memory, set_zone):
    set_zone("HST10")
    put_blocks(memory, session("Paint the shed"))
    request = RecallRequest(query="shed", filters=Filters(since="2026-10-18", until="2026-10-18"))

    assert "on desk, 2026-10-18 (" in render_recall(Recaller(settings).recall(request))


def test_the_journal_and_the_filters_agree_on_days_given_in_words(memory, set_zone):
    set_zone("Pacific/Kiritimati")
    put_blocks(memory, [block("work", session_id=f"s{back}", ts_ms=now_ms() - back * DAY_MS) for back in (0, 1, 7, 8)])

    for since, count in {"today": 1, "Yesterday": 2, "7d": 3, "2w": 4}.items():
        assert READS["sessions"].answer(memory, {"since": since}).total == journal(memory, since=since).total == count
