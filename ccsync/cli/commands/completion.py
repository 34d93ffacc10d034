"""`ccsync completion`."""

import click
from click.shell_completion import get_completion_class

_WHERE = """\b
bash, in ~/.bashrc:  eval "$(ccsync completion bash)"
zsh, in ~/.zshrc:    eval "$(ccsync completion zsh)"
fish:  ccsync completion fish > ~/.config/fish/completions/ccsync.fish"""


@click.command("completion", epilog=_WHERE)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, remotes and session names."""
    completion = get_completion_class(shell)
    assert completion
    click.echo(completion(context.find_root().command, {}, "ccsync", "_CCSYNC_COMPLETE").source())
