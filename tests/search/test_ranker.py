"""The fitted ranker, and the kinds of passage that it must not put first."""

import numpy as np

from recall_service.search.matches import Matches
from recall_service.search.ranker import Fitted, Ranker, Tree
from recall_service.search.words import Term
from recall_service.times import DAY_MS
from tests.support.blocks import MORNING_MS, block, session


def test_points_are_the_weighted_sum_and_a_leaf_of_each_tree():
    trees = [Tree(["a", "b"], [0.5, 1], [0, 10, 20, 30]), Tree(["b", "b"], [0, 5], [100, 200, 300, 400])]
    ranker = Ranker(Fitted({"a": 1, "b": -1}, trees))
    assert ranker.points({"a": np.array([0, 0, 1, 1]), "b": np.array([0, 2, 1, 6])}).tolist() == [100, 308, 320, 425]


def test_no_match_reaches_from_one_text_into_the_next():
    for length in range(0, 300, 7):
        found = Matches([Term("left", 1), Term("right", 1)], ["x" * length + " left", "right"])
        assert found.in_a_line.tolist() == [0.5, 0.5]
        assert (found.in_opening[1], found.side_by_side.any()) == (0.5, False)


def test_an_error_pasted_again_finds_its_fix_before_its_own_words(ask):
    error = "fatal: could not read Username for the mirror: terminal prompts disabled"
    fix = "The runner has no credential helper, so git had nobody to ask. I gave the job a deploy key, and it clones."
    recall = ask(*session(error, fix, session_id="clone"))
    assert [hit.text for hit in recall(error, k=2).hits] == [fix, error]


def test_a_title_does_not_stand_before_the_answer_in_its_session(ask):
    answer = "The invoice export was slow because it loaded each customer separately. One join now does it in a second."
    title = block("Fix slow invoice export", 0, "export", place=1, role="title", block_type="title")
    recall = ask(title, *session("Please have a look at the export.", answer, session_id="export"))
    assert recall("why was the invoice export slow?").hits[0].text == answer


def test_a_change_leads_though_several_earlier_turns_echo_the_question(ask):
    earlier = session(
        "Which queue should we use for the emails?",
        "We use RabbitMQ as the queue for the emails, since it retries for us.",
        "Is that queue durable for the emails?",
        "Yes, the queue for the emails is durable, and each message is acknowledged.",
        session_id="then",
    )
    change = "I replaced the email queue with an outbox table, so RabbitMQ is no longer used."
    recall = ask(*earlier, block(change, 1, "later", ts_ms=MORNING_MS + 9 * DAY_MS))
    assert recall("which queue do we use for the emails?").hits[0].text == change
