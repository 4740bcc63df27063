"""Working on several remotes in turn, so that one's failure stops no other."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from recall_service.errors import FunesError, Offline, RemoteError, ScanFailed, describe
from recall_service.progress import Report
from recall_service.settings import Settings
from recall_service.store.ledger import record_outcome
from recall_service.sync.binding import Binding, read_bindings
from recall_service.sync.mirror import own_mirror

Result = TypeVar("Result")
Summed = TypeVar("Summed", bound=Report)
TASKS = ("pull", "push")


@dataclass
class Results(Generic[Result]):
    """By remote."""

    done: dict[str, Result] = field(default_factory=dict)
    errors: dict[str, FunesError] = field(default_factory=dict)

    @property
    def messages(self) -> dict[str, str]:
        return {remote: str(error) for remote, error in self.errors.items()}

    def require(self) -> None:
        """Raise the failure, or one that tells of them all."""
        if len(self.errors) == 1 and not self.done:
            raise next(iter(self.errors.values()))
        if self.errors:  # It is of the remotes' common kind, so that an outage is still tried again.
            kinds = {type(error) for error in self.errors.values()}
            kind = next((kind for kind in (Offline, RemoteError, ScanFailed) if kinds == {kind}), FunesError)
            raise kind(joined(self.messages))


def each_remote(bindings: Sequence[Binding], work: Callable[[str], Result]) -> Results[Result]:
    results: Results[Result] = Results()
    for binding in bindings:
        try:
            results.done[binding.remote] = work(binding.remote)
        except FunesError as error:
            results.errors[binding.remote] = error
        except (OSError, ModuleNotFoundError) as error:  # Such as the extra that one kind of remote needs.
            if len(bindings) == 1:
                raise
            results.errors[binding.remote] = FunesError(describe(error))
    return results


def total(reports: Mapping[str, Summed]) -> Summed:
    """One report for them all. Numbers add up, and a name is the first that any gives."""
    first, *others = reports.values()
    summed = copy.copy(first)
    for name, value in (item for report in others for item in vars(report).items()):
        setattr(summed, name, _added(getattr(summed, name), value))
    return summed


def record_remote_outcome(settings: Settings, remote: str, task: str, error: str | None = None) -> None:
    """`record_outcome`, where success with one remote must not hide the failure of another."""
    records = own_mirror(settings, remote).records
    if error:
        records.put({f"failed/{task}": error.encode()})
    else:
        records.delete([f"failed/{task}"])
    sum_up_outcomes(settings, task)


def sum_up_outcomes(settings: Settings, task: str) -> None:
    remotes = [binding.remote for binding in read_bindings(settings)]
    errors = {remote: error for remote in remotes if (error := failures_of(settings, remote).get(task))}
    record_outcome(settings, task, (joined(errors) if len(remotes) > 1 else "".join(errors.values())) or None)


def failures_of(settings: Settings, remote: str) -> dict[str, str]:
    """Why it last failed, by task."""
    failed = own_mirror(settings, remote).records.items("failed/")
    return {name.removeprefix("failed/"): error.decode() for name, error in failed.items()}


def _added(one: Any, other: Any) -> Any:
    if isinstance(one, dict):
        return one | {key: _added(one[key], value) if key in one else value for key, value in other.items()}
    if isinstance(one, bool):
        return one and other
    return one + other if isinstance(one, int) else one or other


def joined(errors: Mapping[str, str]) -> str:
    return " ".join(error if remote in error else f"{remote}: {error}" for remote, error in errors.items())
