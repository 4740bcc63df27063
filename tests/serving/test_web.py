"""The web page, in a real browser."""

import secrets
from urllib.parse import quote

import pytest

from recall_service.store.calls import count_call
from recall_service.store.reminder_counts import count_opened, count_reminder
from recall_service.store.writer import put_blocks
from recall_service.sync.bind import bind
from recall_service.sync.pull import pull
from recall_service.times import DAY_MS
from tests.support.blocks import MORNING_MS, block, session

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)

SCREENS = (
    *("search", "search?q=queue", "search?q=queue&exact=1", "session?id=s1&text=queue"),
    *("journal", "notes", "fleet", "projects"),
)
INJECTION = (
    'queue "><script>window.ran=1</script><img src="/stolen" onerror="window.ran=1"><style>main{display:none}</style>'
    " [go](javascript:window.ran=1) ![pic](/stolen) `<b>` **<i>**\n\n| <u> |\n|---|\n| <s> |\n\n```\n<iframe>\n```"
)


def note(text, **fields):
    return block(text, session_id="note-1", agent="note", role="note", **fields)


@pytest.fixture
def history(memory):
    talk = session("Why drop the job queue?", "Let me look.", "Go on", "Postgres handles **queues** well.")
    tools = [
        block("file_path: jobs.py", 1, place=1, block_type="tool_use", tool_name="Edit"),
        block("Updated\nthe folded line", 1, place=2, block_type="tool_result", role="tool"),
    ]
    later = session("Plan the blog queue", session_id="s2", agent="pi", project="blog", ts_ms=MORNING_MS + 3 * DAY_MS)
    put_blocks(memory, [*talk, *tools, *later, note("# Deploys\nNever on a Friday.")])


def test_a_search_is_filtered_highlighted_and_opened_by_keyboard_alone(history, page, visit):
    visit("search")
    expect(page.locator(".session .opening")).to_have_text(["Plan the blog queue", "Why drop the job queue?"])

    page.keyboard.type("queue\n")
    expect(page.locator(".group", has_text="blog")).to_have_count(1)
    page.get_by_label("Project").select_option("shop")
    expect(page.locator(".group", has_text="blog")).to_have_count(0)
    assert {"queue", "queues"} == set(page.locator(".hit mark").all_inner_texts())
    for key in ("Escape", "j", "j", "k", "Enter"):
        page.keyboard.press(key)

    expect(page.locator(".target mark")).to_contain_text("queue")
    page.keyboard.press("2")
    expect(page).to_have_title("Thursday, October 22, 2026 · funes")
    page.keyboard.press("/")
    expect(page.get_by_role("textbox", name="Search")).to_be_focused()


def test_the_calendar_leads_to_a_days_work_and_on_to_its_session(history, page, visit):
    visit("journal")
    expect(page.locator("a.day")).to_have_count(2)

    page.get_by_role("link", name="October 19, 2026: 1 session").click()

    expect(page.locator(".entry")).to_contain_text(["Why drop the job queue?"])
    expect(page.locator(".entry .files")).to_have_text("jobs.py")
    page.locator(".entry").click()
    expect(page.locator("header.about")).to_contain_text("shop")


def test_notes_are_listed_and_found(history, page, visit):
    visit("notes?text=friday")
    expect(page.locator(".note mark")).to_have_text("Friday")

    page.get_by_role("searchbox").fill("Monday")
    page.keyboard.press("Enter")

    expect(page.get_by_text("No such note")).to_be_visible()


def test_the_fleet_shows_recalls_by_agent_and_who_never_recalls(history, settings, page, visit):
    for _ in range(3):
        count_call(settings, "pi")
    for named in ("s1", "s2"):
        count_reminder(settings, "pi", [named])
    count_opened(settings, "s1", "pi")

    visit("fleet")

    expect(page.locator("tr", has_text="pi").locator(".recalls")).to_have_text("3")
    expect(page.locator("tr", has_text="writes but never recalls").locator(".agent")).to_have_text(["claude"])
    expect(page.locator("tr", has_text="pi").locator(".reminders")).to_have_text("1 of 2 opened")
    expect(page.get_by_text("desk is not bound")).to_be_visible()


def test_the_fleet_shows_each_remote_its_last_pull_and_what_is_unpublished(history, settings, tmp_path, page, visit):
    bind(settings, str(tmp_path / "shared"))
    pull(settings)
    bind(settings, str(tmp_path / "writers"), patterns=["blog"])

    visit("fleet")

    expect(page.locator(".remote", has_text="shared")).to_contain_text("takes the other projectslast pulled just now")
    expect(page.locator(".remote", has_text="writers")).to_contain_text("takes blog")
    expect(page.locator("tr", has_text="pi").locator(".flag").last).to_have_text("1 unpublished")


def test_a_teams_hits_name_their_author_and_remote_and_can_be_narrowed_by_author(memory, page, visit):
    theirs = block("Drain the queue", 0, "s2", author="kim", origin="pulled", remote="acme/memory")
    put_blocks(memory, [block("Fill the queue", author="sam"), theirs])
    visit("search?q=queue")

    expect(page.locator(".group", has_text="Drain").locator(".meta")).to_contain_text("by kimacme/memory")
    page.get_by_label("Author").select_option("sam")

    expect(page.locator(".group h3")).to_have_text(["Fill the queue"])


def test_a_passage_that_a_note_supersedes_is_marked_earlier_and_the_note_current(memory, page, visit):
    old = block("Deploys happen every Friday", 1)
    put_blocks(memory, [old, note("Deploys happen on Monday", supersedes=old.block_id, ts_ms=MORNING_MS + DAY_MS)])

    visit("search?q=friday")

    expect(page.locator(".hit .flag")).to_have_text(["current", "earlier"])


def test_every_screen_of_an_empty_memory_gives_the_next_step(page, visit):
    steps = {"search": "index", "journal": "index", "notes": "note save", "fleet": "add", "projects": "index"}

    for screen, command in (steps | {"session?id=x": "index"}).items():
        visit(screen)
        expect(page.locator(".empty code").first).to_contain_text(f"funes {command}")


def test_a_transcript_full_of_html_and_scripts_stays_text_on_every_screen(memory, page, visit):
    label = INJECTION[:90]
    labels = {"project": label, "host": label}
    edit = block(f"file_path: {label}", 1, place=1, block_type="tool_use", tool_name="Edit", agent=label, **labels)
    output = block(INJECTION, 1, place=2, block_type="tool_result", tool_name=label, role=label, agent=label, **labels)
    put_blocks(memory, [*session(INJECTION, INJECTION, agent=label, **labels), edit, output, note(INJECTION, **labels)])

    for screen in (*SCREENS, f"project?name={quote(label)}", f"blame?path={quote(label)}"):
        visit(screen)
        if screen.startswith("session"):
            page.get_by_label("Unfold all").check()
            expect(page.locator(".unfolded")).to_have_count(2)
        expect(page.locator("main")).to_be_visible()
        assert "<script>window.ran=1</script>" in page.inner_text("main"), screen
        assert page.locator("main :is(script, img, style, iframe, b, i, u, s, a:not([href^='#/']))").count() == 0
        assert page.evaluate("window.ran") is None


def test_a_second_visit_fetches_none_of_the_pages_files(page, visit):
    visit("search")
    visit("search")

    files = page.evaluate("performance.getEntriesByType('resource').filter((it) => /\\.(js|css)$/.test(it.name))")

    assert len(files) > 10 and not any(file["transferSize"] for file in files)


def test_the_browser_itself_refuses_to_turn_a_string_into_html(page, visit):
    visit("search")

    outcome = page.evaluate("() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.name } }")

    assert outcome == "TypeError"


def test_it_follows_the_systems_theme_until_told_otherwise_and_fits_a_phone(history, memory, page, visit):
    def is_dark():
        return int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]) < 128

    put_blocks(memory, [block("queue " + "w" * 300, 4, project="p" * 200)])
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    for screen in SCREENS:
        visit(screen)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, screen
    assert is_dark()

    page.get_by_label("Switch between light and dark").click()
    visit("search")

    assert not is_dark()


def test_a_server_with_a_token_asks_for_it(history, monkeypatch, page, visit):
    monkeypatch.setenv("FUNES_SERVE_TOKEN", token := secrets.token_urlsafe())
    visit("search")

    page.keyboard.type("wrong\n")
    expect(page.get_by_text("That token was refused")).to_be_visible()
    page.keyboard.type(token + "\n")

    expect(page.locator(".session")).to_have_count(2)
