import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from raypan.config.settings import Train
from raypan.nn.model import NeuralModel
from raypan.tasks.verification.sampling import two_below
from raypan.training.dataloader import BatchSampler, Sampler
from raypan.training.ray_train.example_blocks import from_block, to_block
from raypan.utils.hashing import seeded_rng
from tests import corpora


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 60), st.integers(1, 20), st.none() | st.integers(1, 6), st.integers(1, 5))
def test_an_epoch_counts_each_sample_once_and_workers_do_equal_work(samples, batch, micro, workers):
    batch_sampler, counted = (
        BatchSampler(Train(batch_size=batch, micro_batch_size=micro), samples, workers),
        [],
    )
    for step in range(batch_sampler.steps):
        shares = [batch_sampler.share(step, rank) for rank in range(workers)]
        (rows,) = {len(places) for places, _ in shares}
        assert rows % batch_sampler.passes == 0
        assert rows // batch_sampler.passes <= (micro or batch)
        own = np.concatenate([places[counts] for places, counts in shares]).tolist()
        assert own == list(range(step * batch, min((step + 1) * batch, samples)))
        counted += own
    assert counted == list(range(samples))


def test_max_steps_sets_the_length_of_the_schedule():
    batch_sampler = BatchSampler(Train(max_steps=10, epochs=3, warmup=0.2), 1000, 1)
    factors = [batch_sampler.lr_factor(step) for step in range(batch_sampler.steps)]
    assert factors == [0, 0.5, *(n / 8 for n in range(8, 0, -1))]


ARRAY = arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), ARRAY, min_size=1), min_size=1, max_size=4))
def test_any_arrays_come_out_of_a_block_as_they_went_in(examples):
    def described(example):
        return {name: (each.dtype, each.shape, each.tobytes()) for name, each in example.items()}

    assert list(map(described, from_block(to_block(examples)))) == list(map(described, examples))


def test_an_epoch_is_drawn_once_for_all_workers(pairs, tmp_path):
    class Counting:
        draws, examples_in_a_block = 0, 256

        def epoch_samples(self, corpus, rng):
            self.draws += 1
            return NeuralModel.epoch_samples(self, corpus, rng)

    model, corpus = Counting(), corpora.load("verification", pairs, tmp_path)
    sampler = Sampler(model, corpus, 0)
    batch_sampler, weights = sampler.plan(Train(epochs=5, batch_size=7), 3)
    counted = 0
    for rank in range(3):
        for steps in batch_sampler.blocks():
            counted += (
                sampler.block(batch_sampler, weights, rank, steps)["weight_0"].to_numpy().sum()
            )
    assert (model.draws, counted) == (5, 5 * len(corpus))


def test_two_sources_are_drawn_as_released_runs_drew_them():
    ours, theirs = seeded_rng(0), seeded_rng(0)
    for count in [2, 3, 4, 9, 300, 20_000] * 50:
        assert two_below(count, ours) == tuple(theirs.choice(count, 2, replace=False))
