"""The web page shows what was written, and keeps the reader's place."""

import pytest

from recall_service.store.writer import delete_blocks, put_blocks
from recall_service.times import DAY_MS
from tests.support.blocks import MORNING_MS, block, session
from tests.support.work import ask, call, edit, run, say, store

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)

TYPED = "--- a/x.py\n- old = 2**n\n+ f(**kwargs)\n# comment\n| a || b |\n1. one\n1. two"
LEFT_OF = """({ firstChild: text }, at) => {
  const letter = new Range();
  letter.setStart(text, at);
  letter.setEnd(text, at + 1);
  return letter.getBoundingClientRect().x;
}"""
ERROR = "ValueError: pool of widgets is exhausted"


def open_again(page, act):
    """Do something that draws a screen, and wait for it."""
    page.evaluate("document.title = ''")
    act()
    page.wait_for_function("() => document.title && document.querySelector('main').ariaBusy === 'false'")


def test_prompts_stay_as_typed_and_only_an_agents_prose_is_drawn(memory, page, visit):
    prose = "Use **this**: [docs](https://example.com/a_b).\n\n```python\nimport os\n```"
    coloured = run("make", "\x1b[31mred\x1b[0m alert")
    store(memory, ask(TYPED), say(prose), ask("שלום עולם, abc!"), coloured)

    visit("session?id=s1&turn=4")

    assert page.locator(".prompt .parts").first.text_content() == TYPED
    expect(page.locator(".said .prose p")).to_have_text("Use this: docs (https://example.com/a_b).")
    expect(page.locator(".said .keyword")).to_have_text("import")
    assert page.locator(".target pre").last.text_content() == "red alert"
    hebrew = page.locator(".prompt pre").last
    assert hebrew.evaluate(LEFT_OF, 14) < hebrew.evaluate(LEFT_OF, 11) < hebrew.evaluate(LEFT_OF, 0)
    page.locator(".said").get_by_role("button", name="Raw").click()
    assert page.locator(".said .parts").text_content() == prose


def test_dates_are_the_browsers_days_and_step_with_the_arrow_keys(memory, page, visit):
    evening_ms = MORNING_MS - 5 * 3_600_000  # October 18 in Los Angeles, and the 19th in UTC.
    put_blocks(memory, [block("Evening", ts_ms=evening_ms), block("Next day", 0, "s2", ts_ms=evening_ms + DAY_MS)])

    visit("search?since=2026-10-18&until=2026-10-18")
    expect(page.locator(".session .opening")).to_have_text(["Evening"])
    page.get_by_label("To").focus()
    page.keyboard.press("ArrowRight")
    for _ in range(2):
        open_again(page, lambda: page.keyboard.press("ArrowUp"))

    expect(page.get_by_label("To")).to_have_value("2026-10-20")
    expect(page.locator(".session")).to_have_count(2)
    page.go_back()
    expect(page.get_by_label("To")).to_have_value("2026-10-19")
    visit("journal?day=2026-10-18")
    expect(page.locator(".entry .cover")).to_have_text(["Evening"])


def test_every_screen_counts_sessions_alike_and_labels_subagents(memory, page, visit):
    store(memory, ask("Lead"), call("Task", "prompt: Find the poller"))
    put_blocks(memory, [block("Elsewhere", 9, project="blog"), block("Brought in", 0, "s2", origin="imported")])
    store(memory, ask("Find the poller"), session_id="child", parent_session_id="s1", subagent=True)

    visit("search")
    expect(page.locator("section .title")).to_contain_text("2 sessions, and 1 subagent")
    page.keyboard.type("poller\n")
    expect(page.locator(".group", has=page.locator(".tag")).locator("h3")).to_have_text("Find the poller")
    page.get_by_role("link", name="Fleet").click()
    expect(page.locator(".tile strong").first).to_have_text("2")
    page.get_by_role("link", name="Journal").click()
    expect(page.get_by_role("link", name="October 19, 2026: 2 sessions")).to_be_visible()


def test_forgotten_text_leaves_an_open_page_and_the_open_tab_reads_again(memory, page, visit):
    put_blocks(memory, [*session("Keep this", "the doomed words"), block("Other", 0, "s2")])
    visit("session?id=s1")

    delete_blocks(memory, "seq = 1")
    expect(page.get_by_text("doomed")).to_have_count(0)
    page.route("**/*part=version", lambda route: route.abort())  # From here on, only a click brings news.
    page.get_by_role("link", name="Search").click()
    expect(page.locator(".session")).to_have_count(2)
    delete_blocks(memory, "session_id = 's2'")
    page.get_by_role("link", name="Search").click()

    expect(page.locator(".session")).to_have_count(1)


def test_work_elsewhere_leaves_a_session_alone_and_its_own_keeps_the_selection(memory, page, visit):
    def polled(times):
        for _ in range(times):
            with page.expect_response("**/*part=version"):
                page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
            page.wait_for_timeout(100)

    put_blocks(memory, session("Why so slow?", "The **pool** is small."))
    visit("session?id=s1")
    page.locator(".said .prose p").select_text()
    drawn = page.locator(".said").element_handle()

    put_blocks(memory, [block("Elsewhere", 0, "s2")])
    polled(2)
    assert drawn.evaluate("it => it.isConnected")
    put_blocks(memory, [block("Then grow it", 2)])
    polled(1)

    expect(page.locator(".prompt")).to_have_count(2)
    assert page.evaluate("String(getSelection())").strip() == "The pool is small."


def test_a_new_turn_leaves_an_unsent_search_and_a_phones_outline_as_they_were(memory, page, visit):
    put_blocks(memory, session("Why so slow?", "The pool is small."))
    page.set_viewport_size({"width": 360, "height": 700})
    visit("session?id=s1")
    page.get_by_role("searchbox").fill("half a thou")
    page.get_by_role("button", name="Outline").click()

    put_blocks(memory, [block("Then widen it", 2, role="user")])

    expect(page.locator(".landmark", has_text="Then widen it")).to_be_visible()
    expect(page.get_by_role("searchbox")).to_have_value("half a thou")


def test_unfold_all_lasts_through_jumps_in_a_session_and_not_into_another(memory, page, visit):
    for name in ("s1", "s2"):
        store(memory, ask(f"Build {name}"), run("make", "built"), ask("Test it"), run("pytest", "ok"), session_id=name)
    visit("session?id=s1")
    open_again(page, page.get_by_label("Unfold all").check)

    for jump in (page.locator(".landmark", has_text="Test it"), page.get_by_role("link", name="End")):
        open_again(page, jump.click)
        expect(page.get_by_label("Unfold all")).to_be_checked()
        expect(page.locator(".folded details:not([open])")).to_have_count(0)
    open_again(page, lambda: page.evaluate("location.hash = '#/session?id=s2'"))

    expect(page.get_by_label("Unfold all")).not_to_be_checked()


def test_back_returns_to_the_same_place_in_a_list_and_in_a_session(memory, page, visit):
    put_blocks(memory, session(*(f"plum number {number}" for number in range(300))))
    visit("search?q=plum&exact=1")
    expect(page.locator("section .title")).to_contain_text("at least")
    page.get_by_role("button", name="Count all").click()
    expect(page.locator("section .title > span")).to_have_text("300 blocks")
    for count in (40, 60):
        page.get_by_role("button", name="Show more").click()
        expect(page.locator(".hit")).to_have_count(count)
    expect(page.locator(".group")).to_have_count(1)

    def comes_back_to(item, leave):
        item.scroll_into_view_if_needed()
        top = item.bounding_box()["y"]
        open_again(page, leave)
        open_again(page, page.go_back)
        assert item.bounding_box()["y"] == pytest.approx(top, abs=2)

    comes_back_to(hit := page.locator(".hit", has_text="number 250"), hit.click)
    expect(hit).to_be_focused()
    open_again(page, page.go_forward)
    page.locator(".turn").last.scroll_into_view_if_needed()
    comes_back_to(page.locator(".turn", has_text="number 280"), page.get_by_role("link", name="Notes").click)


def test_exact_finds_a_pasted_error_and_says_what_a_filter_hides(memory, page, visit):
    store(memory, ask("Test it"), run("go test", "\x1b[31mpanic\x1b[0m: closed pool\r\n\tat pool.go:12", 1))
    visit("search?exact=1&role=user")

    page.keyboard.insert_text("panic: closed pool\n    at pool.go:12")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Clear the filters").click()

    expect(page.locator(".hit mark")).to_have_text("panic: closed pool at pool.go:12")
    page.locator(".hit").click()
    expect(page.locator(".target mark")).to_have_text("panic: closed pool at pool.go:12")


def test_a_hit_opens_at_its_passage_and_not_at_the_first_marked_word(memory, page, visit):
    filler = "".join(f"- **Step** {number} of many\n" for number in range(300))
    store(memory, ask("Plan"), say(f"The queue comes first.\n\n{filler}\nThe queue drains by zeppelin.\n\n{filler}"))

    visit("search?q=queue drains zeppelin")
    page.locator(".hit", has_text="zeppelin").click()

    expect(page.locator(".target mark", has_text="zeppelin")).to_be_in_viewport()


def test_a_huge_block_is_reached_from_an_exact_match_and_read_whole_in_both_directions(memory, page, visit):
    text = "".join(f"😀 row {number:<70}\n" for number in range(1700))
    put_blocks(memory, [block("start"), block(text, 500, block_type="tool_result")])

    visit("search?q=ROW 1500&exact=1")
    page.locator(".hit").click()
    expect(page.locator(".target mark")).to_be_in_viewport()
    open_again(page, page.get_by_label("Unfold all").check)
    page.keyboard.press("j")
    expect(page.locator("[data-stop]:focus")).to_have_count(1)
    for _ in range(200):
        if not page.evaluate("() => { const it = document.querySelector('.edge'); it?.scrollIntoView(); return !!it }"):
            break
        page.wait_for_timeout(50)

    expect(page.locator(".prompt")).to_contain_text("start")
    assert "".join(page.locator(".folded pre").all_text_contents()) == text


def test_the_journal_keeps_its_month_under_a_filter_and_heads_each_day_once(memory, page, visit):
    busy = [block("Work", 0, f"s{number}", agent="pi") for number in range(21)]
    put_blocks(memory, [*busy, block("Later", 0, "late", agent="pi", ts_ms=MORNING_MS + 60 * DAY_MS)])
    page.set_viewport_size({"width": 360, "height": 700})
    visit("journal?month=2026-10")

    open_again(page, lambda: page.get_by_label("Agent").select_option("pi"))
    page.get_by_role("button", name="Show more").click()

    expect(page.locator(".entry")).to_have_count(21)
    expect(page.locator("main :is(h2, h3)")).to_have_text(["October 2026", "Monday, October 19, 2026"])
    assert page.locator("a.day").first.bounding_box()["width"] >= 24
    page.get_by_label("Date").fill("2026-12-18")
    expect(page.locator(".entry .cover")).to_have_text(["Later"])
    visit("journal?month=2026-13")
    expect(page.locator(".empty")).to_contain_text("“2026-13” is not a month")


def test_a_session_opens_with_its_handoff_and_its_outline_reaches_the_end(memory, page, visit):
    rounds = [part for number in range(100) for part in (ask(f"Task {number}"), say(f"Did {number}"))]
    commit = run('git commit -m "Drain it"', "[main 1a2b3c4] Drain it\n 1 file changed")
    store(memory, *rounds[:100], commit, *rounds[100:], branch="drain", author="kim")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit("session?id=s1")

    expect(page.locator(".about .meta")).to_contain_text("drainby kim")
    expect(page.locator(".handoff")).to_contain_text("Task 99")
    page.get_by_role("button", name="Copy resume command").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith("claude 'I am continuing")
    page.locator(".landmark", has_text="1a2b3c4 Drain it").click()
    expect(page.locator(".target summary")).to_contain_text("git commit")
    page.keyboard.press("End")
    expect(page.locator(".target", has_text="Did 99")).to_be_in_viewport()

    page.get_by_role("searchbox").fill("did 7")
    for count, found in (("1 of 11", "Did 7"), ("2 of 11", "Did 70")):
        page.keyboard.press("Enter")
        expect(page.locator(".count")).to_have_text(count)
        expect(page.locator(".target .parts")).to_have_text(found)


def test_a_call_is_one_line_an_edit_a_diff_and_a_subagent_a_link_there_and_back(memory, page, visit):
    change = "replace_all: false\nfile_path: /srv/shop/a.py\nold_string: import os\nx = 1\nnew_string: import os\nx = 2"
    tasks = [call("Task", f"description: Search\nprompt: {prompt}") for prompt in ("Find the poller", "Find the cache")]
    store(memory, ask("Go"), call("Edit", change, root="/srv/shop"), run("make test", "no rule", 2), *tasks)
    child = {"parent_session_id": "s1", "subagent": True}
    store(memory, ask("Look around"), session_id="named", parent_turn_id="c5", **child)
    store(memory, ask("Find the cache"), session_id="unnamed", **child)
    visit("session?id=s1")

    expect(page.locator(".folded .opening")).to_have_text(["a.py", "make test", "Search", "Search"])
    expect(page.locator("summary:has(.failed) .opening")).to_have_text(["make test"])
    page.locator(".folded summary").first.click()
    expect(page.locator(".diff > *")).to_have_text(["import os", "x = 1", "x = 2"])
    expect(page.locator(".diff ins .constant")).to_have_text("2")
    page.locator(".file a").click()
    expect(page.locator(".entry > strong")).to_have_text(["Go"])
    page.go_back()
    for title, turn in (("Look around", "5"), ("Find the cache", "7")):
        page.locator(".started", has_text=title).click()
        page.get_by_role("link", name="The call that started it").click()
        expect(page.locator(".target .number")).to_have_text(turn)
    store(memory, ask("Alone"), session_id="orphan", parent_session_id="gone", subagent=True)
    visit("session?id=orphan")
    expect(page.locator(".about")).to_contain_text("Its parent is not in this memory")


def test_a_project_leads_to_a_files_sessions_and_to_the_fix_of_a_recurring_error(memory, page, visit):
    mending = (run("pytest", ERROR, 1), edit("pool.py", "SIZE = 1", "SIZE = 50"), run("pytest", "3 passed\n\n"))
    slips = (edit("pool.py", "size", "SIZE", "File has not been read yet.", True), run("ls x", "x: No such file", 2))
    for hour, name in enumerate(("s1", "s2")):
        store(memory, ask(f"Mend the pool in {name}"), *slips, *mending, session_id=name, hour=hour)
    put_blocks(memory, [block("Never on a **Friday**", 0, "note-1", agent="note", role="note", pin="project")])
    visit("projects")

    page.get_by_role("link", name="shop").click()
    expect(page.locator(".note .prose strong")).to_have_text("Friday")
    page.get_by_role("link", name="pool.py").click()
    expect(page.locator(".entry > strong")).to_have_text(["Mend the pool in s2", "Mend the pool in s1"])
    page.go_back()
    expect(page.locator(".ranked li", has_text=ERROR)).to_contain_text("2 times in 2 sessions")
    expect(page.locator(".ranked .snippet")).to_have_text([ERROR])
    page.get_by_role("link", name="See the fix").click()

    expect(page.locator(".remedy")).to_contain_text("SIZE = 50")
    expect(page.locator(".remedy .hit").last).to_contain_text("3 passed")
    page.get_by_role("link", name="Timeline").click()
    expect(page.locator(".timeline h3").first).to_have_text("Mend the pool in s1")
