"""Splits a suite by id, so that a case stays in its shard when others come and go."""

import subprocess
import zlib
from collections.abc import Iterator
from contextlib import suppress
from hashlib import file_digest

from evalkit.case import Case
from evalkit.goldset import GoldSet
from evalkit.plain import digest
from evalkit.run import Shard
from evalkit.settings.suite import Suite


def cases_in(goldset: GoldSet, number: int, total: int) -> Iterator[Case]:
    return (case for case in goldset if zlib.crc32(case.id.encode(errors="replace")) % total == number - 1)


def shard_mark(suite: Suite, number: int, total: int) -> Shard:
    options = suite.settings.model_dump(mode="json", exclude={"jobs", "gate"})
    return Shard(number, total, identity(suite), digest(options))


def identity(suite: Suite) -> str:
    """Stands for the gold set and, in a git checkout, the commit."""
    commit = b""
    with suppress(OSError):
        commit = subprocess.run(["git", "rev-parse", "HEAD"], cwd=suite.root, capture_output=True).stdout
    with suite.goldset.open("rb") as file:
        return digest([file_digest(file, "sha256").hexdigest(), commit.decode().strip()])
