"""Any order that the edges allow must give the results of the plan's own order."""

import random

import pytest

from zoo.engine.plan.precedence import Footprint, awaited_steps


def random_footprints(rng):
    def spans(most):
        starts = [rng.randrange(60) for _ in range(rng.randint(0, most))]
        return [(start, start + rng.randrange(9)) for start in starts]

    return [Footprint(spans(3), spans(2), rng.randrange(30)) for _ in range(40)]


def overlap(spans, others):
    return any(max(a[0], b[0]) < min(a[1], b[1]) for a in spans for b in others)


def conflict(first, second):
    return (
        first.resource == second.resource
        or overlap(first.writes, [*second.reads, *second.writes])
        or overlap(first.reads, second.writes)
    )


def ancestors(edges):
    found = []
    for direct in edges:
        found.append({*direct, *(step for other in direct for step in found[other])})
    return found


@pytest.mark.parametrize("seed", range(20))
def test_steps_wait_for_what_they_conflict_with_and_no_more(seed):
    steps = random_footprints(random.Random(seed))
    conflicts = [[i for i in range(n) if conflict(steps[i], step)] for n, step in enumerate(steps)]
    edges = awaited_steps(steps)
    reached = ancestors(edges)
    assert reached == ancestors(conflicts)
    for direct in edges:
        assert not any(one in reached[other] for one in direct for other in direct)
