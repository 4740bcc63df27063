"""The help of `funes hook`. The command itself is dispatched in `main`, before click is imported."""

import click


@click.command()
@click.option("--agent", metavar="NAME", help="Whose history to look at. All agents by default.")
@click.option("--event", metavar="start|turn|end|brief", help="What happened. `turn` by default.")
@click.option("--home", metavar="FOLDER", help="The home, in place of FUNES_HOME.")
@click.option("--session", metavar="ID", help="The Amp thread to export.")
def hook(**options: str | None) -> None:
    """Index an agent's finished turn in the background.

    `funes add` makes agents run this. It returns at once, prints nothing and always exits 0. One low-priority worker
    indexes new turns, embeds a step of the backlog, and pushes at a session's start and end. Failures show in
    `funes status`. Only `--event brief` prints: a few lines on the recent work in this folder's project.

    \b
    Example:
      funes hook --agent codex --event turn
    """
