"""The `funes` entry point. Hooks and clients of the resident service are dispatched before anything is imported."""

import os
import sys

from pipelines.cli.resident import SERVED

# Help is laid out for this terminal, and another's memory or an agent is reached with this process's credentials.
NEED_OWN_PROCESS = ("-h", "--help", "--memory", "--with")
INTERRUPTED = 130
NOT_ON_WINDOWS = "funes runs on Linux and macOS. On Windows, run it inside WSL: `wsl --install` sets that up."


def main() -> None:
    name, arguments = "".join(sys.argv[1:2]), sys.argv[2:]
    try:
        import fcntl  # noqa: F401  The locks, the service and the gate all need POSIX, which Windows lacks.
    except ImportError:
        print(NOT_ON_WINDOWS, file=sys.stderr)
        sys.exit(0 if name == "hook" else 1)  # A hook never fails its agent.

    if name == "hook" and {"-h", "--help"}.isdisjoint(arguments):
        from pipelines.cli.hook import fire

        fire(arguments)
        os._exit(0)  # It has written all that it will, and Python's own way out takes a tenth of its time.

    try:
        if name in (*SERVED, "mcp") and not any(word.partition("=")[0] in NEED_OWN_PROCESS for word in arguments):
            _through_service(name, arguments)

        from pipelines.cli.root import run

        run()
    except KeyboardInterrupt:
        print("Stopped. What was finished is kept.", file=sys.stderr)
        sys.exit(INTERRUPTED)


def _through_service(name: str, arguments: list[str]) -> None:
    """Returns only if the service did not take the command, and then nothing has been read or printed."""
    from pipelines.cli.resident import client
    from recall_service.home import find_home

    if client.is_off() or not (sys.stdin and sys.stdout and sys.stderr):
        return
    try:
        home = find_home(os.environ)
    except OSError:
        return
    if name == "mcp":
        from pipelines.cli.resident.relay import Relay

        relay = Relay(home)
        if (options := relay.read_options(arguments)) is not None:
            relay.run(options)
    elif sys.stdout.encoding == "utf-8":
        try:
            status, out, err = client.request(home, "command", [name, *arguments])
        except (OSError, client.Declined):
            return
        _print_and_exit(status, out, err)


def _print_and_exit(status: int, out: bytes, err: bytes) -> None:
    try:
        for stream, printed in ((sys.stderr, err), (sys.stdout, out)):
            stream.buffer.write(printed)
            stream.flush()
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            print(f"Error: The reply cannot be written. {error.strerror}.", file=sys.stderr)
        os._exit(1)
    sys.exit(status)
