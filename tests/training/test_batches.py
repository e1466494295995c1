import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.settings import Train
from raypan.training.batches import Plan


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 60), st.integers(1, 20), st.none() | st.integers(1, 6), st.integers(1, 5))
def test_an_epoch_counts_each_lesson_once_and_workers_do_equal_work(lessons, batch, micro, workers):
    plan, counted = Plan(Train(batch_size=batch, micro_batch_size=micro), lessons, workers), []
    for step in range(plan.steps):
        shares = [plan.share(step, rank) for rank in range(workers)]
        (rows,) = {len(places) for places, _ in shares}
        assert rows % plan.passes == 0
        assert rows // plan.passes <= (micro or batch)
        own = np.concatenate([places[counts] for places, counts in shares]).tolist()
        assert own == list(range(step * batch, min((step + 1) * batch, lessons)))
        counted += own
    assert counted == list(range(lessons))


def test_max_steps_sets_the_length_of_the_schedule():
    plan = Plan(Train(max_steps=10, epochs=3, warmup=0.2), 1000, 1)
    factors = [plan.rate_factor(step) for step in range(plan.steps)]
    assert factors == [0, 0.5, *(n / 8 for n in range(8, 0, -1))]
