import subprocess

import pytest

from recall_service.browse.replies import checked
from recall_service.errors import BadInput, NotFound
from recall_service.search.recall import Recaller
from recall_service.search.request import RecallRequest
from recall_service.settings import load_settings
from recall_service.store.memory import Memory
from recall_service.work.blame import BlameRequest, blame, render_blame
from tests.support.work import ask, call, edit, run, say, store

CART = "def total(items):\n    return round(sum(items), 2)\n\nTAX_RATE = 0.2  # since April\nBY = 'a person'\n"


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "shop"
    (folder / "src").mkdir(parents=True)
    (folder / "src/cart.py").write_text(CART)
    subprocess.run(["git", "init", "-q", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def memory(tmp_path_factory):
    memory = Memory(tmp_path_factory.mktemp("funes") / "memory")
    first = "def total(items):\n    return sum(items)\nTAX_RATE = 0.1  # since April"
    store(
        memory,
        ask("Write the cart, with totals and the tax rate"),
        call("Write", f"file_path: /srv/shop/src/cart.py\ncontent: {first}", root="/srv/shop"),
        edit("README.md", "a", "b"),
        run("git add README.md && git commit -m Docs", "[main (root-commit) 1111111] Docs"),
        run("git add src && git commit -qm 'Add the cart'", "(no output)"),
        run("git log --oneline", "2222222 Add the cart\n1111111 Docs"),
        session_id="writes",
    )
    store(
        memory,
        ask("Totals are off by a cent now and then, please look"),
        say("Shall I round them?"),
        ask("yes"),
        say("Floats drift, so the sum is rounded."),
        edit("src/cart.py", "    return sum(items)", "    return round(sum(items), 2)", root="/home/jo/shop"),
        edit("src/cart.py", "RATE = 0.1  # since", "RATE = 0.2  # since", root="/home/jo/shop"),
        run("git commit -am Round && gh pr create", "[cents 9fceb02] Round\nhttps://github.com/acme/shop/pull/12"),
        session_id="rounds",
        hour=1,
        host="laptop",
    )
    store(memory, run("git commit -am Review", "[cents 3333333] Review"), session_id="reviews", hour=4)
    idle = [run("cat src/cart.py"), run("gh pr view 12", "https://github.com/acme/shop/pull/12")]
    refused = [edit("src/cart.py", "x", "y", result) for result in ("Error: no match", "The user doesn't want to")]
    store(memory, *idle, *refused, edit("vendor/cart.py", "a", "b"), session_id="reads", hour=2)
    store(memory, edit("src/cart.py", "a", "b", root="/srv/blog"), session_id="namesake", project="blog", hour=3)
    return memory


def blamed(memory, folder=None, **asked):
    return [row.session_id for row in blame(memory, checked(BlameRequest, asked), folder).sessions]


def test_a_file_has_a_row_for_each_session_that_edited_it_with_its_request_reason_and_commit(memory, checkout):
    rounds, writes = blame(memory, BlameRequest(path="cart.py"), checkout / "src").sessions

    assert rounds.request == "Totals are off by a cent now and then, please look … yes"
    assert (rounds.reason, rounds.commits, rounds.edits) == ("Floats drift, so the sum is rounded.", ["9fceb02"], 2)
    assert (writes.title, writes.commits) == ("Write the cart, with totals and the tax rate", ["2222222"])


def test_away_from_a_checkout_a_path_is_taken_from_any_machine(memory):
    for path in ("/home/jo/shop/src/cart.py", "/mnt/new/shop/src/cart.py", "D:\\shop\\src\\cart.py"):
        assert blamed(memory, path=path) == ["rounds", "writes"]
    assert blamed(memory, path="src/cart.py", project="blog") == ["namesake"]
    page = blame(memory, BlameRequest(path="cart.py", limit=3))
    assert "4 sessions in all.\n→ blame cart.py --limit 3 --offset 3" in render_blame(page)


def test_a_line_leads_to_the_edit_that_wrote_it_or_to_none(memory, checkout):
    writers = [blamed(memory, checkout, path=f"src/cart.py:{number}") for number in range(1, 6)]

    assert writers == [["writes"], ["rounds"], [], ["rounds"], []]
    assert "No recorded edit wrote line 5" in render_blame(blame(memory, BlameRequest(path="src/cart.py:5"), checkout))


def test_a_commit_or_a_pull_request_leads_back_to_its_session(memory):
    assert blamed(memory, commit="9FCEB02d0ae598e95dc970b74767f19372d61af8") == ["rounds"]
    rows = blame(memory, BlameRequest(pr=12)).sessions
    assert [(row.session_id, row.commits) for row in rows] == [("reviews", ["3333333"]), ("rounds", ["9fceb02"])]
    assert blamed(memory, commit="2222") == ["writes"]


def test_a_commit_made_by_hand_is_traced_by_its_lines(memory, checkout):
    git = ["git", "-C", checkout, "-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run([*git, "add", "."], check=True)
    subprocess.run([*git, "commit", "-qm", "All"], check=True)
    sha = subprocess.run([*git, "rev-parse", "HEAD"], capture_output=True, text=True).stdout.strip()

    assert blamed(memory, checkout, commit=sha[:9]) == ["rounds", "writes"]


def test_a_files_history_in_recall_opens_with_the_sessions_that_edited_it(memory, monkeypatch):
    monkeypatch.setenv("FUNES_HOME", str(memory.folder.parent))
    hits = Recaller(load_settings()).recall(RecallRequest(file="src/cart.py", k=3)).hits
    assert [hit.session_id for hit in hits] == ["namesake", "rounds", "writes"]


@pytest.mark.parametrize(
    ("asked", "error", "message"),
    [
        ({"path": "src/tax.py"}, NotFound, "No session edited"),
        ({"path": "' OR 1=1 --"}, NotFound, "No session edited"),
        ({"path": "cart.py", "project": "shoq"}, NotFound, "nearest: shop"),
        ({"path": "src/cart.py:99"}, BadInput, "has 5 lines"),
        ({"path": "gone.py:1"}, BadInput, "cannot be read here"),
        ({"path": "a" * 400 + ":1"}, BadInput, "cannot be read here"),
        ({"path": "\udcff.py"}, BadInput, "argument is wrong"),
        ({"commit": "abcdef0"}, NotFound, "No session made commit"),
        ({"commit": "--output=x"}, BadInput, "hash"),
        ({"pr": 13}, NotFound, "pull request 13"),
        ({"pr": 12, "path": "a"}, BadInput, "Give one of"),
    ],
)
def test_what_is_unknown_gets_a_clear_message(memory, checkout, asked, error, message):
    with pytest.raises(error, match=message):
        blamed(memory, checkout, **asked)


@pytest.mark.parametrize("chore", ["Commit it", "please commit and push", "push", "Can you open a PR?", "try again"])
def test_a_chore_is_shown_with_the_request_before_it(tmp_path, chore):
    memory = Memory(tmp_path / "memory")
    store(memory, ask("Round the totals"), say("Done."), ask(chore), run("git commit -am Go", "[main 9fceb02] Go"))

    [session] = blame(memory, BlameRequest(commit="9fceb02")).sessions

    assert session.request == f"Round the totals … {chore}"
