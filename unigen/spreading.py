"""A generator whose inputs are dealt out to every process of the job, and whose outputs keep their order."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache, partial
from itertools import batched
from os import PathLike, fspath

from unigen.cluster import current
from unigen.composing import Request
from unigen.config import Options, build
from unigen.errors import UserError
from unigen.generator import Generator
from unigen.loading import LoadConfig, load_generator
from unigen.outputs import Part

TEXTS, MEDIA = 1024, 64  # inputs that a process gets at a time


@lru_cache(maxsize=1)
def _opened(folder: str, options: str, has_terms: bool) -> Generator:
    cluster, asked = current(), json.loads(options)
    config = build(LoadConfig, asked)
    own = {"device": cluster.device(config.device), "threads": cluster.threads(config.threads)}
    return load_generator(folder, asked | own, has_terms=has_terms)


def forget() -> None:
    """Free this process's copy of the last shared generator."""
    _opened.cache_clear()


def _answer(
    opened: Callable[[], Generator], requests: Sequence[Request], terms: Sequence[str]
) -> list[list[Part]] | UserError:
    """Each request's parts, or the error for the first process to report."""
    answers: list[list[Part]] = [[]]
    try:
        for part in opened().parts(requests, terms=terms):
            answers[-1].append(part)
            if part.last:
                answers.append([])
    except UserError as error:
        return error
    return answers[:-1]


@dataclass(kw_only=True, slots=True)
class _Shared(Generator):
    opened: Callable[[], Generator]

    def parts(
        self,
        examples: Iterable[Request],
        *,
        terms: Sequence[str] = (),
        at_once: bool = False,
        lasting: bool = False,
    ) -> Iterator[Part]:
        cluster, is_text = current(), set(self.task.kinds().values()) == {"tokens"}
        count = 1 if at_once else cluster.size * max(TEXTS if is_text else MEDIA, self.batch_size or 0)
        for requests in batched(examples, count, strict=False):
            shares = [requests[rank :: cluster.size] for rank in range(cluster.size)]
            answers = cluster.run([partial(_answer, self.opened, share, terms) for share in shares])
            for number in range(len(requests)):
                place, rank = divmod(number, cluster.size)
                if isinstance(own := answers[rank], UserError):
                    raise own
                yield from own[place]


def load_shared(folder: str | PathLike[str], options: Options, *, has_terms: bool = False) -> Generator:
    """As `load_generator`. The first process opens it first, so that its engine is built once."""
    if current().size == 1:
        return load_generator(folder, options, has_terms=has_terms)
    opened = partial(_opened, fspath(folder), json.dumps(options), has_terms)
    return _Shared(**{own.name: getattr(opened(), own.name) for own in fields(Generator)}, opened=opened)
