"""Which of a test's cases `make test` runs. Each recording costs 0.5 s of CPU or more in the kernel's verifier."""
from collections.abc import Iterable
from typing import Any

import pytest

# Of the same series as the system's Ruby and as 4.0.6.
TWINS = ("3.1.2", "4.0.2")


def with_slow(cases: Iterable[Any], *slow: Any) -> list[Any]:
    """For `parametrize`: all the cases, of which those in `slow` are left to `make test-slow`."""
    return [pytest.param(*(case if isinstance(case, tuple) else [case]), marks=pytest.mark.slow if case in slow else ())
            for case in cases]
