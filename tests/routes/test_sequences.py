"""Two authors on three hosts, with a team's remote and a private one, do things in any order and leak nothing.

`tests/remote/test_fleet.py` does the same to one remote, with lost drives and wrong clocks.
"""

import copy

import msgspec
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from funes_assets.curate.forget import forget
from funes_assets.curate.notes import save_note
from funes_assets.curate.preview import preview
from recall_service.reports.leaving import Unsent, of_sessions
from recall_service.store.offers import make_offer
from recall_service.store.schema import NOTE, TITLE, block_id, text_hash, title_id
from recall_service.store.tombstones import Selector
from recall_service.store.writer import put_offer
from recall_service.sync.approvals import approve
from recall_service.sync.claims import REROUTED
from recall_service.sync.consent import agree
from recall_service.sync.outgoing import APPROVABLE
from recall_service.sync.unbind import unbind
from tests.support.blocks import MORNING_MS, block
from tests.support.fleet import folder_view, spelt_out
from tests.support.host import Host
from tests.support.routes_model import Model, Routing, Said
from tests.support.sequences import FixedPeer, run_sequences

AUTHORS = {"desk": "ann", "laptop": "ann", "bob": "bob"}
HOSTS, NUMBERS = st.sampled_from(["desk", "desk", *AUTHORS]), st.integers(0, 23)
KINDS = st.sampled_from(["acme/a", "acme/a", "acme/b", "me/c", "me/c", "gone"])
REMOTES = st.sampled_from(["own", "team"])


class Team(RuleBasedStateMachine):
    def __init__(self, root, clock, start=None):
        super().__init__()
        self.clock, self.step = clock, 100 * bool(start)
        self.remotes = {name: folder_view(root / name) for name in ("own", "team")}
        self.peers = {name: FixedPeer(Host(root / name, name, FUNES_AUTHOR=by)) for name, by in AUTHORS.items()}
        hosts = {name: Routing(name, by, has_own=by == "ann") for name, by in AUTHORS.items()}
        self.model = copy.deepcopy(start) or Model(hosts)

    def at(self, name):
        self.step += 1
        self.clock.now_ms = MORNING_MS + self.step * 1000
        return self.model.hosts[name], self.peers[name]

    def present(self, host):
        held = set(self.peers[host.name].memory.heads(["block_id"])["block_id"].to_pylist())
        assert not [one for one in self.model.own(host) if one.block_id not in held and not one.may_be_gone], "lost"
        return [one for one in self.model.own(host) if one.block_id in held]

    def due(self, host, remote):
        others = [self.remotes[other] for other in host.remotes if other != remote]
        elsewhere = {row["block_id"] for other in others for row in other.rows()}
        elsewhere -= {row["block_id"] for row in self.remotes[remote].rows()}  # An edit corrects what both hold.
        return self.model.due(host, remote, self.present(host), elsewhere)

    def look(self):
        for name, remote in self.remotes.items():
            self.model.see_remote(name, spelt_out(remote.files().items()))
            ids, texts = ([row[column] for row in remote.rows()] for column in ("block_id", "text"))
            assert len(ids) == len(set(ids)), f"{name} holds a block twice"
            assert {row["text_hash"] for row in remote.rows("vectors/")} <= set(map(text_hash, texts)), "a stray vector"

    def index(self, host, said):
        is_known = "/" in said.project
        stored = block(
            said.words, said.seq, said.session, project=said.project, ts_ms=self.clock.now_ms, host=host.name,
            author=host.author, repository=said.project if is_known else None,
            cwd=None if is_known else "/no/such/folder",
            parent_session_id=self.model.parents.get(said.session), subagent=said.session in self.model.subagents,
        )  # fmt: skip
        stored = msgspec.structs.replace(stored, block_id=said.block_id, block_type=TITLE if said.is_title else "text")
        memory = self.peers[host.name].memory
        put_offer(memory, make_offer(memory, [stored], just_read=True))

    def project(self, kind):
        return "folder" if kind == "gone" else f"{kind}-project{self.step}z"

    @rule(name=HOSTS, kind=KINDS, how=st.sampled_from(["new", "more", "stray", "title", "fork", "subagent"]), n=NUMBERS)
    def write(self, name, kind, how, n):
        host, peer = self.at(name)
        turns = [one for one in self.present(host) if not one.is_note and not one.may_be_gone]
        earlier, how = (turns[n % len(turns)], how) if turns else (None, "new")
        session = earlier.session if how in ("more", "stray", "title") else f"session{self.step}z"
        project = earlier.project if how in ("more", "title") or (how != "new" and n % 3 == 0) else self.project(kind)
        if how in ("fork", "subagent"):
            self.model.parents[session] = earlier.session
            self.model.subagents |= {session} if how == "subagent" else set()
        name = title_id("claude", session) if how == "title" else block("", self.step, session).block_id
        if name not in [one.block_id for one in self.model.said]:
            said = Said(name, host.name, session, project, f"words{self.step}z", self.step, is_title=how == "title")
            self.model.said.append(said)
            self.index(host, said)
            peer.embed()

    @rule(name=HOSTS, n=NUMBERS)
    def edit(self, name, n):
        host, _ = self.at(name)
        if turns := [one for one in self.present(host) if not (one.is_note or one.may_be_gone)]:
            said = turns[n % len(turns)]
            said.words = f"words{self.step}z"
            self.index(host, said)

    @rule(name=HOSTS, kind=st.sampled_from(["acme/a", "acme/b", "me/c"]))
    def note(self, name, kind):
        host, peer = self.at(name)
        saved = save_note(peer.settings, words := f"words{self.step}z", project=(project := self.project(kind)))
        said = Said(block_id(NOTE, saved.note_id, 0), name, saved.note_id, project, words, is_note=True)
        self.model.said.append(said)
        for remote in host.remotes:
            self.model.permit(remote, due := [one for one in self.due(host, remote) if one is said])
            assert bool(due) == (words in self.remotes[remote].texts())
        self.look()

    @rule(
        name=HOSTS, pattern=st.sampled_from(["acme/*", "acme/a*", None]), review=st.sampled_from([False, False, True])
    )
    def reroute(self, name, pattern, review):
        host, peer = self.at(name)
        if pattern:
            peer.bind(self.remotes["team"], patterns=[pattern], review=review)
        elif host.pattern:
            unbind(peer.settings, self.remotes["team"].name)
            host.approved["team"] = set()
        host.given_up |= {host.pattern} - {pattern, None}
        host.pattern, host.review = pattern, review
        self.look()

    @rule(name=st.sampled_from(["desk", "laptop"]))
    def swap_patterns_and_push(self, name):
        """Chance alone seldom strings these together."""
        self.reroute(name, "acme/a*" if self.model.hosts[name].pattern == "acme/*" else "acme/*", review=False)
        self.push(name)

    @rule(name=HOSTS, remote=REMOTES, n=NUMBERS)
    def approve_a_session(self, name, remote, n):
        host, peer = self.at(name)
        if remote in host.remotes and (present := self.present(host)):
            session = present[n % len(present)].session
            while session in self.model.subagents:
                session = self.model.parents[session]
            unsent = Unsent(peer.settings, self.remotes[remote].name)
            approve(unsent.mirror, rows := of_sessions(unsent.waiting(APPROVABLE), [session]))
            shown = [one for one in present if one.block_id in rows["block_id"].to_pylist()]
            assert {one.session for one in shown} <= {session, *self.model.subagents}
            host.approved[remote] |= {one.words for one in shown}
            self.push(name)

    @rule(name=HOSTS, remote=REMOTES)
    def send_what_was_rerouted(self, name, remote):
        host, peer = self.at(name)
        if remote in host.remotes and not (host.review and remote == "team"):
            peer.pull(self.remotes[remote])
            agree(peer.settings, REROUTED, None, self.remotes[remote].name)
            host.given_up = set() if remote == "own" else host.given_up
            due = self.model.due(host, remote, self.present(host), elsewhere=())
            host.approved[remote] |= {one.words for one in due if one not in self.due(host, remote)}
            self.push(name)

    @rule(name=HOSTS)
    def push(self, name):
        host, peer = self.at(name)
        for remote in host.remotes:  # A forget elsewhere may change what a session is tied to.
            peer.pull(self.remotes[remote])
        for remote in host.remotes:
            self.model.permit(remote, due := self.due(host, remote))
            peer.push(self.remotes[remote])
            there, here = self.remotes[remote].texts(), peer.texts()
            assert not [one for one in due if one.words not in there and not (one.may_be_gone or one.is_note)], "unsent"
            sure = {one.words for one in self.model.said if not one.may_be_gone}
            assert sure.intersection(there) <= set(here), "not pulled"
        self.look()

    @rule(name=HOSTS, by=st.sampled_from(["session_id", "project", "since_ms"]), n=NUMBERS, everyone=st.booleans())
    def forget(self, name, by, n, everyone):
        host, peer = self.at(name)
        rows = peer.memory.heads(["session_id", "project", "ts_ms"]).sort_by([("ts_ms", "ascending")]).to_pylist()
        if not rows:
            return
        selector = Selector(**{by: rows[n % len(rows)]["ts_ms" if by == "since_ms" else by]})
        for remote in host.remotes:  # It may name what the next push would have sent.
            self.model.permit(remote, self.due(host, remote))
            self.model.permit_ids(host, remote, self.present(host))
        shown = preview(peer.settings, selector, everyone=everyone, remote_only=bool(host.remotes) and n % 4 == 0)
        sessions = set(shown.rows["session_id"].to_pylist())
        for one in self.model.said:
            is_open = everyone or AUTHORS[one.host] == host.author
            one.may_be_gone |= is_open and (one.session in sessions or (one.host != name and by != "session_id"))
        forget(peer.settings, selector, shown)
        self.look()

    def teardown(self):
        self.push("desk"), self.push(("laptop", "bob")[self.step % 2])


@pytest.mark.parametrize("count", [1, pytest.param(4, marks=pytest.mark.slow)])
@pytest.mark.usefixtures("no_indexes_or_scanners")
def test_no_sequence_tells_a_remote_of_what_was_not_routed_to_it(tmp_path, clock, monkeypatch, count):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("funes_assets.curate.notes.embed_pending", lambda *_, **__: None)
    monkeypatch.setattr("funes_assets.curate.notes.rescan", lambda *_: 0)
    first = Team(root := tmp_path / "fleet", clock)
    for name, peer in first.peers.items():
        if first.model.hosts[name].has_own:
            peer.bind(first.remotes["own"])
        first.model.hosts[name].pattern = pattern = "acme/a*" if name == "laptop" else "acme/*"
        peer.bind(first.remotes["team"], patterns=[pattern])
        first.write(name, "acme/b", "new", 0), first.write(name, "me/c", "new", 0), first.push(name)
        first.write(name, "acme/a", "new", 0), first.write(name, "me/c", "new", 0)

    run_sequences(root, lambda: Team(root, clock, first.model), usual_count=count)
