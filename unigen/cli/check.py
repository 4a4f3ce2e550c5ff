"""`unigen check`."""

from collections.abc import Sequence
from dataclasses import dataclass

from unigen.cli.arguments import Format, parse, report
from unigen.config import build, without
from unigen.training.inspection import Inspection
from unigen.training.plan import plan_run

SHOWN = 3  # rows for each kind of problem; JSON has them all


@dataclass(frozen=True, kw_only=True, slots=True)
class CheckConfig:
    format: Format = "text"


def check(arguments: Sequence[str]) -> int:
    options = parse(arguments)
    form = build(CheckConfig, {"format": options.get("format", "text")}).format
    found = Inspection(plan_run(without(options, "format"))).run()
    if form == "json":
        problems = [
            {"split": split, "problem": kind, "rows": list(rows.first(len(rows)))}
            for (split, kind), rows in found.problems.items()
        ]
        report({"lengths": found.lengths, "problems": problems}, form)
    else:
        report(found.lengths, form)
        print("" if found.problems else "\nNo problem was found.")
        for (split, kind), rows in found.problems.items():
            print(f"{split}, {kind}: {len(rows)}", *rows.first(SHOWN), sep="\n  ")
    return int(bool(found.problems))
