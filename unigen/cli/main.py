"""The `unigen` command. Each subcommand imports only what it needs, so that the start is quick."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from unigen.cli.usage import COMMANDS, overview
from unigen.errors import UserError, unknown_name

HELP = ("-h", "--help", "help")


def _with_plugins(arguments: Sequence[str]) -> list[str]:
    """Load any `plugins=`, which every command takes, and return the other arguments."""
    from unigen import plugins
    from unigen.config import as_list

    chosen = [own for own in arguments if own.startswith("plugins=")]
    if chosen:
        plugins.add(*(file for own in chosen for file in as_list(own.removeprefix("plugins="))))
    return [own for own in arguments if own not in chosen]


def run(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit status."""
    name, *rest = arguments or ["--help"]
    try:
        if name in HELP:
            print(COMMANDS[rest[0]].usage if rest and rest[0] in COMMANDS else overview())
        elif name == "--version":
            from importlib.metadata import version

            print(f"unigen {version('unigen-nar')}")
        elif name not in COMMANDS:
            raise unknown_name("command", name, COMMANDS)
        elif any(argument in HELP for argument in rest):
            print(COMMANDS[name].usage)
        else:
            rest = _with_plugins(rest)
            module, function = COMMANDS[name].entry.split(":")
            return int(getattr(import_module(f"unigen.cli.{module}"), function)(rest) or 0)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except ModuleNotFoundError as error:  # an export's environment has only what decoding needs
        print(f"error: this needs {error.name}, which is not installed", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    sys.exit(run(sys.argv[1:] if arguments is None else arguments))


def evaluate_task(task: str) -> NoReturn:
    """A task's `evaluate.py`: `score` when given `hyp=`, and otherwise `evaluate`."""
    arguments = sys.argv[1:]
    command = "score" if any(argument.startswith("hyp=") for argument in arguments) else "evaluate"
    main([command, f"task={task}", *arguments])
