"""Running a state machine over hosts on disk. RUN_SEQUENCES and RUN_SEED make it a long run."""

import os
import shutil

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.support.fleet import Peer

STEPS = 12


class FixedPeer(Peer):
    settings = None  # Read once. Exclusions and routes are read afresh from their files all the same.

    def __init__(self, host):
        self.host, self.settings = host, host.settings


def run_sequences(root, new_machine, usual_count):
    """Each sequence starts from `root` as it is now. A machine counts its `step` from 100."""
    saved, sequences = shutil.copytree(root, root.with_name("saved")), []

    @seed(int(os.environ.get("RUN_SEED", "1")))
    def machine():
        shutil.rmtree(root)
        shutil.copytree(saved, root)
        sequences.append(new_machine())
        return sequences[-1]

    count = int(os.environ.get("RUN_SEQUENCES", usual_count))
    options = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
    run_state_machine_as_test(
        machine, settings=settings(max_examples=count, stateful_step_count=STEPS, phases=[Phase.generate], **options)
    )
    print(f"{len(sequences)} sequences, {sum(one.step - 100 for one in sequences)} steps")
    assert len(sequences) >= count
