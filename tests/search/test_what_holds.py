"""The current state, short statements, outcomes, and a reply of few words."""

import random

from funes_assets.curate.notes import save_note
from recall_service.browse.replies import short_id
from recall_service.search.excerpts import excerpt
from recall_service.search.render import render_recall
from recall_service.store.writer import put_blocks
from recall_service.times import DAY_MS
from tests.support.blocks import MORNING_MS, block, session

FIRST = "We keep the session cache in Redis, since the session cache must be shared by both web servers."
THEN = "I moved the session cache to Postgres instead, and Redis is switched off."


def texts(reply):
    return [hit.text for hit in reply.hits]


def test_the_latest_word_comes_first_unless_the_question_is_about_the_past(ask):
    recall = ask(block(FIRST, 1, "old"), block(THEN, 1, "new", ts_ms=MORNING_MS + 9 * DAY_MS))

    now = recall("where do we keep the session cache?", k=2)
    assert [(hit.text, hit.current, hit.earlier) for hit in now.hits] == [(THEN, True, False), (FIRST, False, True)]
    assert "earlier]" in render_recall(now)
    assert texts(recall("where did we keep the session cache at first?", k=2)) == [FIRST, THEN]
    assert texts(recall("where do we keep the session cache?", k=2, timeline=True)) == [FIRST, THEN]


def test_a_change_in_another_project_overtakes_nothing(ask):
    recall = ask(block(FIRST, 1, "old"), block(THEN, 1, "new", ts_ms=MORNING_MS + 9 * DAY_MS, project="blog"))
    first = recall("where do we keep the session cache?").hits[0]
    assert (first.text, first.earlier) == (FIRST, False)


def test_a_persons_correction_outranks_the_reply_that_it_corrects(ask):
    said = ["Check the deployment.", "The staging database listens on port 5433.", "No, it's 6544."]
    recall = ask(*session(*said, session_id="ports"), embed=False)
    assert texts(recall("staging database port", k=2)) == [said[2], said[1]]


def test_the_newest_note_takes_the_rank_of_what_it_supersedes(ask, settings):
    recall = ask(block("We settled on rabbitmq.", 1, "broker"), embed=False)
    first = save_note(settings, "Use Kafka.", supersedes="broker:1")
    save_note(settings, "An outbox table does the job.", supersedes=first.note_id)
    assert texts(recall("rabbitmq")) == ["An outbox table does the job.", "Use Kafka.", "We settled on rabbitmq."]
    assert [hit.current for hit in recall("outbox table job or rabbitmq").hits] == [True, False, False]
    assert texts(recall("why did we try rabbitmq")) == ["We settled on rabbitmq."]


def test_asking_what_comes_before_something_is_no_question_about_the_past(ask, settings):
    stale, current = "Before deploying we run the smoke suite.", "The canary pipeline does that job."
    recall = ask(block(stale, 1, "smoke"), embed=False)
    save_note(settings, current, supersedes="smoke:1")
    for query in ("what do we run before deploying?", "suite to run before deploying"):
        assert texts(recall(query, k=1)) == [current]
    for query in ("which suite did we run before the change?", "have we run a smoke suite before?"):
        assert texts(recall(query, k=1)) == [stale]


def test_a_short_statement_is_found_in_other_words_and_an_acknowledgement_is_no_hit(ask):
    chatter = [
        f"I looked at the {part} and found that it reads its settings twice on every request. I changed it to read "
        "them once when it starts, added a test for that, and checked that the release build still passes this week."
        for part in ("router", "mailer", "importer", "scheduler", "exporter", "uploader", "parser", "cache", "logger")
    ]
    rule = session("Never deploy on Fridays.", "Understood.", "ok, thanks!", session_id="rule")
    recall = ask(*rule, *(block(text, 1, f"chat{number}") for number, text in enumerate(chatter)))
    found = texts(recall("is there a weekday on which we avoid shipping?", k=50))
    assert found[0] == rule[0].text
    assert not {"Understood.", "ok, thanks!"} & {*found}
    assert texts(recall("understood", k=1)) == ["Understood."]


def test_a_match_leads_to_its_outcome_though_that_shares_no_word(ask):
    failure = {"block_type": "tool_result", "role": "tool", "failed": True}
    output = "".join(f"compiled unit {number}\n" for number in range(300)) + "17 passed"
    recall = ask(
        block("ImportError: libzmq.so.5 is absent", 2, "error", **failure),
        block("The image lacks a system package, so I added it to the Dockerfile.", 3, "error"),
        *session("Which mascot suits the brand?", "An otter, by a wide margin.", session_id="question"),
        block("command: make nightlycheck", 1, "run", block_type="tool_use", tool_use_id="c1"),
        block(output, 2, "run", block_type="tool_result", role="tool", tool_use_id="c1"),
        embed=False,
    )
    assert any("Dockerfile" in text for text in texts(recall("ImportError: libzmq.so.5 is absent", k=2)))
    assert "An otter, by a wide margin." in texts(recall("mascot brand", k=2))
    assert any(text.endswith("17 passed") for text in texts(recall("what did make nightlycheck print", k=3)))


def test_a_warm_recall_sees_a_turn_that_was_added_to_a_session(ask, memory):
    recall = ask(block("Which mascot suits the brand?", 0, "question"), embed=False)
    assert len(recall("mascot").hits) == 1
    put_blocks(memory, [block("An otter, by a wide margin.", 1, "question")])
    assert "An otter, by a wide margin." in texts(recall("mascot"))


def test_the_text_is_short_names_each_turn_once_and_keeps_every_fact(ask):
    def padding(seed):
        return " ".join(f"w{seed}x{number}" for number in range(85))

    ids = [f"6513270{number}-269e-4d37-b2a7-4de452e6b438" for number in range(7)]
    blocks = [block(f"{padding(n)} the quota is {n}00. {padding(-n)}", 1, name) for n, name in enumerate(ids, 1)]
    blocks += [block("Also, the quota is soft.", 1, ids[0], place=1), block("Plan the storage tiers", 0, ids[0])]
    reply = ask(*blocks, embed=False)("quota")
    text = render_recall(reply)
    assert len(text) < 5000 < len(render_recall(reply, full=True))
    assert [n for n in range(1, 8) if f"the quota is {n}00." not in text] == []
    assert text.count("→ get 65132700 --from 1 --to 1") == text.count("## Plan the storage tiers") == 1


def test_only_the_random_part_of_an_id_is_left_off():
    assert short_id("019d6d29-8cf7-7fe3-adc9-8c3e4d9d5603") == "019d6d29-8cf7-7fe3"
    assert short_id("20261019_090000_ab12") == "20261019_090000_ab12"


def test_an_excerpt_is_verbatim_within_its_limit_and_holds_the_match():
    rng = random.Random(0)
    for _ in range(300):
        before, after = ("".join(rng.choices("ab.  \n界", k=rng.randrange(900))) for _ in range(2))
        limit = rng.randrange(200, 1600)
        shown = excerpt(f"{before}MATCH{after}", len(before), limit).strip("…")
        assert "MATCH" in shown and shown in f"{before}MATCH{after}" and len(shown) <= limit


def test_a_right_hit_within_a_named_file_is_not_weak(ask):
    recall = ask(block("In src/cart.py the totals now round half up.", 1, "edits"))
    assert recall("how does rounding work for discounts on totals?", file="src/cart.py").confidence == "ok"
    assert recall("kafka broker certificates", file="src/cart.py").confidence == "weak"


def test_bytes_that_are_no_text_cost_only_themselves(ask):
    recall = ask(block("In src/cart.py the totals now round half up.", 1, "edits"), embed=False)
    assert recall("totals round \udce9", k=1).hits[0].session_id == "edits"
    assert recall("", file="caf\udce9.py").hits == []
