import pytest

from recall_service.errors import BadInput
from recall_service.search.recall import Recaller
from recall_service.store.writer import put_blocks
from recall_service.work.fix import FixRequest, find_fixes, fix, render_fixes
from tests.support.blocks import block
from tests.support.work import ask, call, edit, run, say, scripted, store

THEN = "/srv/shop/cart.py:41: TimeoutError: pool 7f3a9c21 gave no connection after 30s"
NOW = "C:\\work\\store\\till.py:7: TimeoutError: pool 0b11e2d4 gave no connection after 5s"
FAILS, PASSES = run("pytest tests/test_cart.py", f"collected 3 items\n{THEN}", 1), run("pytest", "3 passed")
CURE = [say("The pool runs dry because checkout never returns its connection."), edit("cart.py", "get()", "lease()")]
WRONG = [say("The timeout is too short, so I will raise it."), edit("pool.py", "wait = 30", "wait = 300")]


def found(memory, error=NOW, **options):
    return find_fixes(memory, FixRequest(error=error, **options))


def test_the_explanation_the_edit_and_the_evidence_are_found_despite_paths_numbers_and_ids(memory):
    store(memory, ask("Run the tests"), FAILS, say("Let me look."), run("cat cart.py"), *CURE, PASSES, say("Green."))

    reply = found(memory, f"Traceback (most recent call last):\n  File 'till.py', line 7\n{NOW}")

    assert (reply.confidence, reply.remedies[0].parts) == ("ok", ["explanation", "edit", "evidence"])
    assert ["runs dry" in reply.hits[0].text, "lease()" in reply.hits[1].text] == [True, True]
    assert "[10] Evidence: 3 passed\n→ get s1 --from 6 --to 10" in render_fixes(reply)
    assert "No project is named" in found(memory, project="blog").remarks[0]


@pytest.mark.parametrize(
    "first_try",
    [
        [*WRONG, FAILS],
        [*WRONG, PASSES, ask("That only hides it."), edit("pool.py", "wait = 300", "wait = 30")],
        [*WRONG, PASSES, ask("No."), run("git checkout -- pool.py"), FAILS],
        [*WRONG, PASSES, ask("No."), run("git restore .")],
    ],
    ids=["failed", "edited back", "checked out", "restored"],
)
def test_a_remedy_that_failed_or_was_taken_back_gives_way_to_the_one_that_held(memory, first_try):
    store(memory, ask("Run the tests"), FAILS, *first_try, *CURE, PASSES)

    reply = found(memory)

    assert "runs dry" in reply.hits[0].text
    assert not any("300" in hit.text or "too short" in hit.text for hit in reply.hits)


@pytest.mark.parametrize(
    "sequel",
    [
        [say("I could not find why the pool gave no connection.")],
        [*WRONG, FAILS],
        [PASSES],
        [run("pytest tests/test_cart.py 2>&1 | tail -1", "3 passed")],
        [*WRONG, PASSES, ask("Undo that."), edit("pool.py", "wait = 300", "wait = 30")],
        [*WRONG, PASSES, run("git commit -am Wait"), ask("Take it out."), run("git revert HEAD")],
        [*WRONG, PASSES, ask("Revert it."), call("Write", "file_path: pool.py\ncontent: wait = 30")],
        [run("pip install pool==1.2"), PASSES, ask("Undo that."), run("pip uninstall -y pool")],
        [*WRONG, PASSES, ask("Once more."), FAILS],
        [edit("cart.py", "a", "b", "<tool_use_error>String to replace not found"), PASSES],
    ],
    ids=[
        "gave up",
        "failed",
        "flaky",
        "filtered",
        "undone",
        "reverted",
        "rewritten",
        "uninstalled",
        "came back",
        "never applied",
    ],
)
def test_when_nothing_fixed_it_the_reply_says_so(memory, sequel):
    alike = scripted(run("make", "TimeoutError: pool gave no lease", 1), *WRONG, run("make"), session_id="other")
    put_blocks(memory, scripted(ask("Run the tests"), FAILS, *sequel) + alike)

    reply = found(memory)

    assert (reply.hits, reply.confidence) == ([], "weak")
    assert "Nothing fixed it" in render_fixes(reply)


def test_a_remedy_that_a_later_session_edited_back_is_no_fix(memory):
    store(memory, FAILS, *WRONG, PASSES)
    store(memory, edit("pool.py", "wait = 300", "wait = 30", root="/home/jo/shop"), session_id="later", hour=9)

    assert "taken back" in render_fixes(found(memory))


def test_other_tests_passing_are_no_evidence(memory):
    store(memory, FAILS, *CURE, run("pytest tests/test_tax.py", "1 passed"))

    reply = found(memory)

    assert (reply.confidence, reply.remedies[0].confirmed) == ("weak", False)


@pytest.mark.parametrize(
    ("error", "steps", "remedy"),
    [
        ("ModuleNotFoundError: No module named 'yaml'", ["python app.py", "pip install pyyaml", "python app.py"], 1),
        ("zsh: command not found: python", ["python app.py", "ls", "python3 app.py"], 2),
        ("fatal: Unable to create '.git/index.lock': File exists.", ["git add a", "rm .git/*.lock", "git add a"], 1),
    ],
)
def test_a_command_can_be_the_remedy(memory, error, steps, remedy):
    store(memory, run(steps[0], error, 1), *map(run, steps[1:]))

    reply = found(memory, error)

    assert (reply.confidence, reply.hits[0].text.partition("\n")[0]) == ("ok", f"command: {steps[remedy]}")


def test_an_error_about_another_name_is_not_the_same(memory):
    missing = "ModuleNotFoundError: No module named '{}'".format
    store(memory, run("python a.py", missing("yaml"), 1), run("pip install pyyaml"), run("python a.py"))

    assert found(memory, missing("requests")).confidence == "weak"
    assert found(memory, "Segmentation fault (core dumped)").hits == []


def test_an_error_that_the_person_pasted_is_followed_until_they_are_content(memory):
    store(memory, ask(f"It breaks:\n{THEN}"), *WRONG, ask("Still the same."), *CURE, ask("That works, thanks."))

    reply = found(memory)

    assert (reply.confidence, "runs dry" in reply.hits[0].text) == ("ok", True)
    assert reply.hits[-1].text == "That works, thanks."


def test_a_failure_is_seen_behind_a_pipe_but_not_in_a_file_that_was_read(memory):
    store(
        memory, run("cat old.log", THEN), call("Read", "file_path: old.log", THEN), *WRONG, PASSES, session_id="reads"
    )
    assert not found(memory).met

    store(memory, run("pytest | tail", f"E   {THEN}"), *CURE, PASSES)
    assert found(memory).confidence == "ok"


def test_a_remedy_that_a_note_supersedes_is_no_longer_offered(memory):
    store(memory, FAILS, *WRONG, PASSES)
    note = {"agent": "note", "role": "note", "supersedes": found(memory).hits[0].block_id}
    put_blocks(memory, [block("A longer wait only hides the leak.", session_id="note-1", **note)])

    assert found(memory).hits == []


def test_no_error_is_syntax(settings, memory):
    store(memory, FAILS, *CURE, PASSES)
    for error in ('"', "pool AND OR NEAR(", "\0 error", "42", "é" * 9000):
        assert fix(Recaller(settings), FixRequest(error=error)).confidence == "weak"


def test_an_empty_error_is_refused(memory):
    with pytest.raises(BadInput, match="error's text"):
        found(memory, " ")


@pytest.mark.parametrize("banner", ["> tsc --noEmit", "$ bun run check", "2 tests failed.", 'File "<string>", line 5'])
def test_what_opens_or_closes_any_failure_does_not_make_two_errors_the_same(memory, banner):
    store(memory, ask("Check"), run("pytest", f"{banner}\n{THEN}", 1), *CURE, PASSES)

    assert found(memory, f"{banner}\n{NOW}").confidence == "ok"
    assert not found(memory, f"{banner}\nKeyError: 'basket'").met
    assert not found(memory, banner).met


def test_an_error_that_went_away_unexplained_is_not_said_to_be_unfixed(memory):
    store(memory, ask(THEN), run("ls"), ask("It works now, thanks"))

    assert "It then went away" in found(memory).remarks[0]


IGNORED = "The following paths are ignored by one of your .gitignore files:\nbin\nhint: Use -f to add them."
CART_FAILS = "--- FAIL: TestCartTotal (0.01s)\n    cart_test.go:9: basket total failed to round"


@pytest.mark.parametrize(
    ("command", "error", "sequel"),
    [
        ("go test -run TestCart", CART_FAILS, [run("go test -run 'TestTax|TestTill'")]),
        ("go test -run TestCart", CART_FAILS, [*WRONG, run("go test -run=TestTax")]),
        ("npm test -- --grep 'cart total'", CART_FAILS, [run("npm test")]),
        ("go test", CART_FAILS, [run("cat $(go env GOROOT)/src/math/floor.go"), run("go test")]),
        ("go test", CART_FAILS, [run("command -v gotestsum; git --version"), run("go test")]),
        ("git add a.md bin/run", IGNORED, [edit("a.md", "a", "b"), run("git add a.md")]),
    ],
    ids=["other tests", "an edit and other tests", "more tests", "a file read", "a look-up", "other files staged"],
)
def test_what_passes_without_meeting_the_error_or_changing_anything_is_no_fix(memory, command, error, sequel):
    store(memory, run(command, error, 1), *sequel)

    reply = found(memory, error)

    assert reply.met and reply.confidence == "weak"


@pytest.mark.parametrize(
    ("command", "error", "sequel"),
    [
        ("go test", CART_FAILS, [*CURE, run("go test -run 'TestTax|TestCart'")]),
        ("pytest", CART_FAILS, [*CURE, run("pytest -k 'not slow'")]),
        ("git add a.md bin/run", IGNORED, [run("git add a.md"), run("git add -f bin/run")]),
        ("git add bin/run", IGNORED, [edit(".gitignore", "bin", ""), run("git add .")]),
    ],
)
def test_a_narrower_run_that_still_meets_the_error_is_evidence(memory, command, error, sequel):
    store(memory, run(command, error, 1), *sequel)

    assert found(memory, error).confidence == "ok"


def test_fetching_another_page_fixes_nothing(memory):
    error = "Request failed with status code 404"
    store(memory, call("WebFetch", "url: https://a.test/x", error, True), call("WebFetch", "url: https://b.test/y"))

    assert found(memory, error).hits == []


@pytest.mark.parametrize(
    "line",
    [
        "AssertionError [ERR_ASSERTION]: Expected values to be strictly equal:\n+ actual - expected",
        "Error: expect(received).toEqual(expected) // deep equality",
        "WARN This checker is a preview, so expect missing features and fatal errors.",
        "npm error command sh -c eslint --fix && tsc --noEmit",
    ],
)
@pytest.mark.parametrize("then", ["", THEN])
def test_a_line_that_unrelated_failures_share_gives_no_sure_remedy(memory, line, then):
    store(memory, run("npm test", f"{line}\n{then}", 1), *CURE, run("npm test"))

    assert found(memory, line).confidence == found(memory, f"{line}\nKeyError: 'basket'").confidence == "weak"


@pytest.mark.parametrize(
    ("answer", "confidence"),
    [
        ("Explain how the lease works", "weak"),
        ("Check if it is fixed", "weak"),
        ("Make sure that it works", "weak"),
        ("I wondered if it would help. It works", "ok"),
    ],
)
def test_asking_whether_it_works_is_not_saying_so(memory, answer, confidence):
    store(memory, ask(f"It breaks:\n{THEN}"), *CURE, ask(answer))

    assert found(memory).confidence == confidence
