"""The errors that a sampled profile states cover the exact counts, on real gems. With -s it prints the figures."""
import math

import pytest

from estimates import assert_at_least, assert_at_most
from memory import ALLOCATIONS
from support import rubies

EXACT_ROUNDS = 20
ROUNDS = {"mail": 2000, "yaml": 2000, "phases": 160}
SMALLEST_SHARE = 0.01
USUAL = [("mail", "3.4.8")]


def by_line_and_method(profile, kind):
    """Each line's own total, and each method's with what it calls."""
    totals = profile.by(lambda sample: sample.stack[0][1:], kind, "Object#work")
    for sample in profile.having(kind, "Object#work"):
        totals.update(dict.fromkeys(sample.names, sample.values[kind]))
    return totals


@pytest.mark.statistical
@pytest.mark.parametrize("job, variant", [
    pytest.param(job, variant, marks=() if (job, variant) in USUAL else pytest.mark.slow)
    for job in ROUNDS for variant in (rubies.SYSTEM, "3.2.2", "3.4.8")])
def test_exact_counts_are_within_two_stated_errors_of_the_estimates(lab, job, variant):
    def record(rounds, *options):
        return lab.record("--collect", "alloc", *options, "--", *lab.ruby(f"gem_loops.rb {job} {rounds}", variant))

    exact = by_line_and_method(record(EXACT_ROUNDS, "--alloc-exact"), ALLOCATIONS)
    truths = {key: count * ROUNDS[job] / EXACT_ROUNDS for key, count in exact.items()}
    profile = record(ROUNDS[job])
    estimates, variances, samples = (by_line_and_method(profile, ALLOCATIONS + suffix)
                                     for suffix in ("", "-variance", "-unscaled"))
    whole = truths["Object#work"]
    misses = {key: abs(estimate - truths.get(key, 0)) for key, estimate in estimates.items()
              if SMALLEST_SHARE * whole < max(estimate, truths.get(key, 0)) and truths.get(key, 0) < 0.9 * whole}
    covered = sum(miss < 2 * math.sqrt(variances[key]) for key, miss in misses.items()) / len(misses)
    by_count = sum(miss < 2 * estimates[key] / math.sqrt(samples[key]) for key, miss in misses.items()) / len(misses)
    tenth = math.sqrt(variances["Object#work"] / 10) / (whole / 10)
    print(f"\n{job} on {variant}: of {len(misses)} rows {covered:.0%} are covered, and by 1/√n {by_count:.0%}; "
          f"a row of a tenth has an error of {tenth:.0%}")

    # Callers share their callees' samples, so the rows miss in groups.
    assert_at_least(covered, 0.8)
    assert_at_most(tenth, 0.8)
