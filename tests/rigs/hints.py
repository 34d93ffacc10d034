"""The commands that ccsync suggests. Each one that any test provokes is parsed."""

import os
import re
import shlex

import click

from ccsync.cli.main import ccsync

# Between backticks, at the end of a line after an indent or a "To …:", or as a string in JSON.
_COMMAND = re.compile(
    r'`(ccsync [^`\n]+)`|^(?: +|To .*: )(ccsync [a-z-].*)$|^ +"(ccsync [a-z-][^"\\\n]*)",?$', re.MULTILINE
)


def suggested(text):
    return ["".join(groups) for groups in _COMMAND.findall(text)]


def words_of(line):
    if os.name != "nt":
        return shlex.split(line)
    return [word.strip("\"'") for word in shlex.split(line, posix=False)]  # a backslash escapes nothing there


def mistake_in(line):
    """Returns what the command line would say against a command, without running it. Empty if nothing."""
    command, context, arguments = ccsync, None, words_of(line.partition(" | ")[0])[1:]
    try:
        while isinstance(command, click.Group) and arguments:
            context = click.Context(command, context)
            _, arguments, _ = command.make_parser(context).parse_args(arguments)
            if arguments:
                _, command, arguments = command.resolve_command(context, arguments)
        if arguments and "--help" not in arguments:  # without any, it only names the command
            command.make_context(command.name, arguments, context)
    except click.UsageError as error:
        return error.format_message()
    return ""
