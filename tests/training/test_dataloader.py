import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.config.settings import Train
from raypan.training.dataloader import Schedule


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 60), st.integers(1, 20), st.none() | st.integers(1, 6), st.integers(1, 5))
def test_an_epoch_counts_each_sample_once_and_workers_do_equal_work(samples, batch, micro, workers):
    schedule, counted = (
        Schedule(Train(batch_size=batch, micro_batch_size=micro), samples, workers),
        [],
    )
    for step in range(schedule.steps):
        shares = [schedule.share(step, rank) for rank in range(workers)]
        (rows,) = {len(places) for places, _ in shares}
        assert rows % schedule.passes == 0
        assert rows // schedule.passes <= (micro or batch)
        own = np.concatenate([places[counts] for places, counts in shares]).tolist()
        assert own == list(range(step * batch, min((step + 1) * batch, samples)))
        counted += own
    assert counted == list(range(samples))


def test_max_steps_sets_the_length_of_the_schedule():
    schedule = Schedule(Train(max_steps=10, epochs=3, warmup=0.2), 1000, 1)
    factors = [schedule.rate_factor(step) for step in range(schedule.steps)]
    assert factors == [0, 0.5, *(n / 8 for n in range(8, 0, -1))]
