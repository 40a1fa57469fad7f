"""The errors that a sampled profile states cover the exact counts, on real gems. With -s it prints the figures."""
import json

import pytest

from estimates import assert_at_most
from support import rubies

EXACT_ROUNDS = 20
ROUNDS = {"mail": 2000, "yaml": 2000, "phases": 160, "bursts": 60}
SMALLEST_SHARE = 0.01
USUAL = [("mail", "3.4.8")]


def estimates_in(lab, path):
    """Each line's own total, and each method's with what it calls, with their standard errors."""
    report = json.loads(lab.run("report", path, "--format", "json", "--focus", "Object#work").stdout)
    return {(row["function"], row["file"], row.get("line")): (row[part], row[f"{part}_standard_error"])
            for table, part in (("lines", "self"), ("functions", "total")) for row in report[table] if row[part]}


@pytest.mark.statistical
@pytest.mark.parametrize("job, variant", [
    pytest.param(job, variant, marks=() if (job, variant) in USUAL else pytest.mark.slow)
    for job in ROUNDS for variant in (rubies.SYSTEM, "3.2.2", "3.4.8")])
def test_exact_counts_are_within_two_stated_errors_of_one_profile_and_of_merged_periods(lab, job, variant):
    def record(path, rounds, *options):
        lab.run("record", "--collect", "alloc", "-o", path, *options, "--",
                *lab.ruby(f"gem_loops.rb {job} {rounds}", variant))
        return estimates_in(lab, path)

    truths = {key: count * ROUNDS[job] / EXACT_ROUNDS
              for key, (count, _) in record(lab.output, EXACT_ROUNDS, "--alloc-exact").items()}
    whole = max(truths.values())
    for path, options in ((lab.output, ()), (lab.folder / "periods", ("--period", "300ms"))):
        rows = [(abs(estimate - truths.get(key, 0)), error, estimate)
                for key, (estimate, error) in record(path, ROUNDS[job], *options).items()
                if SMALLEST_SHARE * whole < max(estimate, truths.get(key, 0)) and truths.get(key, 0) < 0.9 * whole]
        covered = sum(miss < 2 * error for miss, error, _ in rows) / len(rows)
        _, error, estimate = min(rows, key=lambda row: abs(row[2] - whole / 10))
        print(f"\n{job} on {variant}, {path.name}: of {len(rows)} rows {covered:.0%} are covered; "
              f"a row of {estimate / whole:.0%} has an error of {error / estimate:.0%}")

        # Callers share their callees' samples, so the rows miss in groups: as some 40 independent ones would.
        assert_at_most(1 - covered, 0.1, weight=1 / 40)
        assert_at_most(error / estimate, 1.2)
