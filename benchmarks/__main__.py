"""Speed and quality beside the peers; `docs/speed.md` describes the parts. On a quiet Linux machine:

python -m benchmarks [only=[PART,...]] [out=DIR] [timing=false] [OPTION=VALUE ...]
"""

import sys

from benchmarks.measuring import machine
from benchmarks.parts import PARTS, Config
from unigen.cli.arguments import parse
from unigen.cli.main import HELP
from unigen.config import build, field_names
from unigen.console import note
from unigen.errors import UserError, unknown_name


def chosen_parts(config: Config) -> list[str]:
    chosen = []
    for name in config.only or PARTS:
        if name not in PARTS:
            raise unknown_name("part", name, PARTS)
        if not (lacking := " and ".join(PARTS[name].lacks(config))):
            chosen.append(name)
        elif config.only:
            raise UserError(f"the part {name} needs {lacking}")
        else:
            note(f"Leaving out {name}, which needs {lacking}.")
    return chosen


def main(config: Config) -> None:
    measures = {name: PARTS[name].prepare(config) for name in chosen_parts(config)}
    for name, measure in measures.items() if config.timing else ():
        print(f"\n## {name}: {machine()}", flush=True)
        measure()


if __name__ == "__main__":
    try:
        if set(HELP).isdisjoint(sys.argv[1:]):
            main(build(Config, parse(sys.argv[1:])))
        else:
            print(f"{__doc__}\nParts: {', '.join(PARTS)}\nOptions: {', '.join(field_names(Config))}")
    except UserError as error:
        sys.exit(f"error: {error}")
