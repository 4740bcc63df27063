"""Three hosts and a remote, doing things in any order, lose nothing and leak nothing.

RUN_SEQUENCES and RUN_SEED make it a long run. The indexes and the scanners have their own tests and are left out,
since they would take nine tenths of the time.
"""

import copy
import shutil
from contextlib import suppress

import pyarrow.parquet as pq
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from funes_assets.curate.forget import forget
from funes_assets.curate.preview import preview
from recall_service.errors import RemoteError
from recall_service.store.offers import make_offer
from recall_service.store.schema import text_hash
from recall_service.store.tombstones import Selector
from recall_service.store.writer import put_offer
from recall_service.sync.bind import bind, plan_binding
from recall_service.sync.consent import agree
from recall_service.sync.outgoing import HELD, LOST, UNASKED
from recall_service.sync.unbind import unbind
from tests.support.blocks import MORNING_MS, block
from tests.support.fleet_model import Forget, HostModel, Model, Turn
from tests.support.host import Host
from tests.support.sequences import FixedPeer, run_sequences

NAMES, PROJECTS, DAY_MS = ("desk", "laptop", "runner"), ("shop", "bank"), 86_400_000
HOSTS, NUMBERS = st.sampled_from(NAMES), st.integers(0, 11)
SELECTORS = st.sampled_from(["session", "project", "since_ms", "until_ms"])


class Fleet(RuleBasedStateMachine):
    def __init__(self, root, clock, start=None):
        super().__init__()
        self.root, self.clock, self.remote, self.step = root, clock, root / "remote", 100 * bool(start)
        self.peers = {name: FixedPeer(Host(root / name, name)) for name in NAMES}
        self.model = copy.deepcopy(start) or Model({name: HostModel(name) for name in NAMES})
        self.mounted, self.lost = True, False

    def at(self, name):
        """The next step is this host's, by its clock."""
        self.step += 1
        host = self.model.hosts[name]
        self.clock.now_ms = MORNING_MS + self.step * 1000 + host.skew_ms
        return host, self.peers[name]

    def look(self, host, dropped=()):
        rows = self.peers[host.name].memory.heads(["block_id", "text"]).to_pylist()
        self.model.see_host(host, {row["block_id"]: row["text"] for row in rows}, dropped=dropped)
        self.model.see_remote([(row["block_id"], row["text"]) for row in self.rows("blocks", ["block_id", "text"])])

    def rows(self, folder, columns):
        drive = self.remote if self.mounted else self.root / "drive"
        assert self.mounted or not any(file.is_file() for file in self.remote.rglob("*")), "the mount point was filled"
        return [
            row
            for file in (drive / folder).rglob("*.parquet")
            for row in pq.ParquetFile(file).read(columns).to_pylist()
        ]

    def index(self, peer, turns):
        blocks = [
            block(
                turn.texts[-1], turn.seq, turn.session, project=turn.project, ts_ms=turn.ts_ms, host=turn.host,
                parent_session_id=self.model.parents[turn.session],
            )
            for turn in turns
        ]  # fmt: skip
        put_offer(peer.memory, make_offer(peer.memory, blocks, just_read=True))

    def say(self, host, session, project, ts_ms):
        seq = sum(turn.session == session for turn in self.model.turns.values())
        name = block("", seq, session).block_id
        self.model.turns[name] = Turn(name, host.name, session, seq, project, ts_ms, self.step, [f"{session}:{seq}"])
        if ts_ms <= host.pulled_ms and seq:
            self.model.in_doubt.add(name)
        return self.model.turns[name]

    def has_pulled(self, host):
        assert self.mounted and not self.lost, "a missing remote was taken for an empty one"
        host.never_again |= self.model.erased_everywhere()
        host.pulled_ms = self.clock.now_ms

    def has_delivered(self, host):
        self.has_pulled(host)
        for done in self.model.forgets:
            done.delivered |= done.host == host.name and done.as_writer
        host.never_again |= self.model.erased_everywhere()

    @rule(
        name=HOSTS, project=st.sampled_from(PROJECTS), kind=st.sampled_from(["new", "more", "old", "fork"]), n=NUMBERS
    )
    def write(self, name, project, kind, n):
        host, peer = self.at(name)
        earlier = (own := self.model.own(host)) and own[n % len(own)]
        session = earlier.session if earlier and kind == "more" else f"s{self.step}"
        self.model.parents.setdefault(session, earlier.session if earlier and kind == "fork" else None)
        self.index(peer, [self.say(host, session, project, self.clock.now_ms - 9 * DAY_MS * (kind == "old"))])
        if n % 2:
            peer.embed()
        self.look(host)

    @rule(name=HOSTS, n=NUMBERS)
    def edit_and_read_all_again(self, name, n):
        host, peer = self.at(name)
        own = self.model.own(host)
        own[n % len(own)].texts.append(f"edit {self.step}")
        self.index(peer, own)
        self.look(host)

    @rule(name=HOSTS, project=st.sampled_from([*PROJECTS, None]))
    def exclude(self, name, project):
        host, peer = self.at(name)
        host.excluded = project
        peer.settings.config_file.write_text(f'publish.exclude = ["{project}"]' if project else "")

    @rule(name=HOSTS, skew_ms=st.sampled_from([DAY_MS, -DAY_MS, 0]))
    def skew_a_clock(self, name, skew_ms):
        host = self.model.hosts[name]
        host.skew_ms, host.was_skewed = skew_ms, True

    @rule(n=NUMBERS)
    def upset_the_drive(self, n):
        if not self.mounted:
            shutil.rmtree(self.remote)
            (self.root / "drive").rename(self.remote)
            self.mounted = True
        elif n < 5:
            self.remote.rename(self.root / "drive")
            self.remote.mkdir()
            self.mounted = False
        elif n < 7:
            shutil.rmtree(self.remote)
            self.remote.mkdir()
            self.lost, self.model.remote = True, {}
            for done in self.model.forgets:  # Until a host that knows of it pushes again.
                done.delivered = False

    @rule(name=HOSTS, how=st.sampled_from(["asked", "--yes", "--read-only", "unbind"]))
    def change_binding(self, name, how):
        host, peer = self.at(name)
        if how == "unbind" and host.mode:
            spare = set(self.model.remote) if self.mounted else set()
            if not unbind(peer.settings).error:
                self.has_pulled(host)
            host.mode = None
            self.look(host, dropped={name for name in spare if self.model.turns[name].host != host.name})
        elif how != "unbind" and self.mounted and not (self.lost and how == "--read-only"):
            listed = plan_binding(peer.settings, str(self.remote)).uploads if how == "asked" else None
            bind(peer.settings, str(self.remote), read_only=how == "--read-only", agreed=listed)
            if host.mode != "writer" or how != "asked":
                host.bound_ms, host.agreed = self.clock.now_ms if how == "asked" else None, set()
            host.mode, host.agreed = "reader" if how == "--read-only" else "writer", host.agreed | set(listed or ())
            if self.lost:  # The owner makes it anew.
                self.lost = False
                self.push(name, None)

    @rule(name=HOSTS)
    def pull(self, name):
        host, peer = self.at(name)
        if host.mode:
            with self.refused_if_missing():
                peer.pull()
                self.has_pulled(host)
                self.look(host)
                self.assert_it_has_all(host)

    @rule(name=HOSTS, agreeing=st.sampled_from([None, None, HELD, LOST, UNASKED]))
    def push(self, name, agreeing):
        host, peer = self.at(name)
        if host.mode != "writer":
            return self.pull(name)
        with self.refused_if_missing():
            if agreeing:
                peer.pull()
                agree(peer.settings, agreeing, None)
                host.bound_ms = None if agreeing == UNASKED else host.bound_ms
            if agreeing == HELD:
                host.undecided = [done for done in host.undecided if not done.delivered]
                for done in self.model.forgets:
                    done.holds_back -= {turn.block_id for turn in self.model.own(host)}
            peer.push()
            self.has_delivered(host)
            own, home = self.model.own(host), self.model.kept_home(host)
            before, host.holds = host.holds, set(peer.memory.heads(["block_id"])["block_id"].to_pylist())
            home, host.holds = home & self.model.kept_home(host), before
            due = [turn for turn in own if turn.session not in home and self.model.has_consent(host, turn)]
            for turn in due:
                turn.may_leave |= not self.model.is_held(host, turn)
            self.look(host)
            self.assert_it_has_all(host)
            for turn in due if not host.undecided else ():
                assert self.model.remote.get(turn.block_id) == host.holds.get(turn.block_id), "it was not published"
            texts = {text_hash(text) for text in self.model.remote.values()}
            assert {row["text_hash"] for row in self.rows("vectors", ["text_hash"])} <= texts, "a vector was left"
        return None

    @rule(name=HOSTS, by=SELECTORS, n=NUMBERS)
    def forget(self, name, by, n):
        host, peer = self.at(name)
        if not host.holds:
            return
        turn = self.model.turns[sorted(host.holds)[n % len(host.holds)]]
        value = getattr(turn, by, turn.ts_ms)
        selector = Selector(**{"session_id" if by == "session" else by: value})
        shown = preview(peer.settings, selector)
        ids = set(shown.rows["block_id"].to_pylist())
        assert ids & host.holds.keys() == self.model.selected({*host.holds, *ids}, **{by: value}) & host.holds.keys()
        done = Forget(name, ids, self.step, selector.session_id, host.mode == "writer")
        is_named = by != "project" or (value != host.excluded and turn.block_id in self.model.remote)
        if done.as_writer and by != "session" and is_named and not host.was_skewed:
            unseen = [one.block_id for one in self.model.turns.values() if one.host != name]
            done.holds_back = {one for one in unseen if self.model.selected([one], **{by: value})}
            done.holds_back -= {one.block_id for one in self.model.turns.values() if one.ts_ms > self.clock.now_ms}
        self.model.forgets.append(done)
        host.never_again |= ids
        for other in self.model.hosts.values():
            other.undecided += [done] * (done.as_writer and other is not host)
        with self.refused_if_missing():
            if forget(peer.settings, selector, shown).remote:
                self.has_delivered(host)
        self.look(host)

    @rule(name=HOSTS, how=st.sampled_from(["--read-only", "unbind"]), by=SELECTORS, n=NUMBERS)
    def forget_apart_and_come_back(self, name, how, by, n):
        """Chance alone seldom strings these together."""
        self.change_binding(name, how)
        self.forget(name, by, n)
        self.change_binding(name, "--yes")
        self.push(name, None)

    def refused_if_missing(self):
        return suppress(*[RemoteError] * (self.lost or not self.mounted))

    def assert_it_has_all(self, host):
        for name, text in self.model.remote.items():
            turn = self.model.turns[name]
            if turn.host != host.name and not self.model.may_be_erased(turn, host.name):
                assert turn.texts.index(host.holds[name]) >= turn.texts.index(text), f"{host.name} lacks {text}"

    def teardown(self):
        """Whatever was going on, the drive comes back and two hosts meet it."""
        if not self.mounted:
            self.upset_the_drive(0)
        for name in (NAMES[self.step % 3], NAMES[(self.step + 1) % 3]):
            self.push(name, None)


@pytest.mark.parametrize("count", [3, pytest.param(8, marks=pytest.mark.slow)])
@pytest.mark.usefixtures("no_indexes_or_scanners")
def test_any_sequence_loses_nothing_and_leaks_nothing(tmp_path, clock, count):
    first = Fleet(root := tmp_path / "fleet", clock)
    for name in NAMES:
        first.write(name, "shop", "new", 1)
        first.change_binding(name, "--yes")
        first.push(name, None)
        first.write(name, "bank" if name == "runner" else "shop", "more", 0)
    first.pull("desk")
    first.write("desk", "bank", "new", 1)

    run_sequences(root, lambda: Fleet(root, clock, first.model), usual_count=count)
