"""Verification, behind the interface that the rest of raypan uses.

The readers and adaptation are imported on use, since a single question needs neither.
"""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.config.settings import Calibrate, Split
from raypan.core.adaptation import AdaptableTask
from raypan.core.calibration import DOUBTFUL_BAND, Calibration
from raypan.core.guards import held_back
from raypan.core.model import Model
from raypan.core.predictor import Predictor
from raypan.core.scores import NO_ANSWER, TOO_CLOSE, UNFAMILIAR, Scores, logit, sigmoid
from raypan.corpus import prepared_folder
from raypan.corpus.corpus import Corpus, StoredCorpus
from raypan.corpus.fragments import Fragment, joined
from raypan.corpus.reading.authors import text_files
from raypan.corpus.reading.fields import Row
from raypan.corpus.reading.inventory import Inventory, NotRead, ReadReport
from raypan.corpus.reading.tables import format_of
from raypan.corpus.records import Record, Source, neighbours, owners
from raypan.storage.archives import is_zip
from raypan.storage.uri import Uri
from raypan.tasks.verification import splits
from raypan.tasks.verification.formats import answers
from raypan.tasks.verification.measures import measures
from raypan.tasks.verification.sampling import MOST_TO_PAIR, PairSampler, every_pair, known_texts
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng

if TYPE_CHECKING:
    from raypan.corpus.builder import CorpusBuilder

_BAND_EDGES = np.arange(0, 0.301, 0.02).round(2)


class Verification(AdaptableTask):
    name = "verification"
    unit = "pairs"
    classes = "different authors", "same author"
    headline = "overall"
    splits = tuple(splits.METHODS)
    answer_schema = answers.SCHEMA
    pan_names = (answers.FILE,)
    text_columns = "text1", "text2"
    other_columns = "pair", "fandoms", "fandom1", "fandom2", "topics", "topic1", "topic2"
    label_unit = "pair"
    question = "the probability that one author wrote two texts"

    def is_guarded(self, model: Model, is_calibrated: bool) -> bool:
        """Guard all but a paper's model, whose scores stay as published until it is calibrated."""
        return model.is_guarded or is_calibrated

    def finish(
        self,
        model: Model,
        calibration: Calibration,
        prior: float,
        raw: np.ndarray,
        reasons: Sequence[str | None],
        doubts: np.ndarray | None,
    ) -> Scores:
        """Add each pair's likelihood ratio, and hold back the odds of the doubted ones."""
        if any(reasons):
            raw = np.where([reason is not None for reason in reasons], NO_ANSWER, raw)
        values, log_odds = calibration.apply(model.banded(raw)), calibration.log_odds(raw)
        evidence = np.where(raw == NO_ANSWER, 0, log_odds - logit(np.array(prior)))
        if doubts is None:
            return Scores(values, reasons, calibration.threshold, evidence / np.log(10))
        weaker = held_back(model, log_odds, doubts)
        is_held, weaker = weaker != log_odds, sigmoid(weaker)
        for band in calibration.band, DOUBTFUL_BAND:
            weaker = Calibration(band=band).apply(weaker)
        values = np.where(is_held & (values != NO_ANSWER), weaker, values)
        ratios = held_back(model, evidence, doubts) / np.log(10)
        is_doubted = (is_held | (doubts[:, 0] > 0)) & (raw != NO_ANSWER)
        return Scores(values, reasons, calibration.threshold, ratios, is_doubted)

    def count_labels(self, fragments: Sequence[Fragment]) -> int:
        return sum(each.rows for each in fragments)

    def stage(self, source: Source, builder: "CorpusBuilder", labelled: bool) -> StoredCorpus:
        from raypan.tasks.verification.formats import reader

        return reader.prepare(source, builder, labelled)

    def group_inputs(self, files: Sequence[str]) -> dict[str, list[str]]:
        return {name: [name] for name in files if format_of(name) or is_zip(name)}

    def why_ignored(self, name: str) -> NotRead:
        from raypan.tasks.verification.formats import layout

        return NotRead(name, layout.NOT_A_TABLE)

    def parse(self, row: Row) -> Record:
        from raypan.tasks.verification.formats import reader

        return reader.parse_pair(row)

    def with_problems(self, corpus: Corpus, count: int | None, seed: int) -> Corpus:
        if len(corpus) or not len(corpus.known):
            return corpus
        texts = known_texts(corpus)
        drawn = PairSampler(texts).balanced(count or 4 * len(texts), seeded_rng(seed, "pairs"))
        return corpus.with_records(drawn)

    def all_problems(self, stored: StoredCorpus) -> Corpus | None:
        if len(stored) or not 0 < sum(each.rows for each in stored.known) <= MOST_TO_PAIR:
            return None
        return Corpus(every_pair(joined(stored.known)), stored.store)

    def split(self, corpus: Corpus, split: Split, seed: int) -> tuple[Corpus, Corpus]:
        return splits.split(corpus, split, seed)

    def measures(
        self, labels: np.ndarray, scores: Scores, weights: np.ndarray | None = None
    ) -> dict[str, float]:
        return measures(labels, scores.values, weights)

    def clusters(self, records: pa.Table) -> np.ndarray:
        """Cluster the pairs by author. A pair without authors is a cluster of its own."""
        names = pa.array(neighbours(records, "authors").ravel(), pa.string()).dictionary_encode()
        ranks = pc.rank(names.dictionary).cast(pa.int64()).take(names.indices)
        numbers = pc.fill_null(ranks, 0).to_numpy().reshape(-1, 2)
        return np.where(numbers, numbers - 1, len(names.dictionary) + owners(records)[:, None])

    def calibrate(self, labels: np.ndarray, raw: np.ndarray, settings: Calibrate) -> Calibration:
        plain = Calibration.platt(labels, raw)
        if not settings.band:
            return plain
        bands = [(0.5 - below, 0.5 + above) for below, above in product(_BAND_EDGES, repeat=2)]
        options = (plain.model_copy(update={"band": (float(a), float(b))}) for a, b in bands)
        return max(options, key=lambda option: measures(labels, option.apply(raw))["overall"])

    def adapt(self, predictor: Predictor, reference: Iterable[tuple[str, str | None]]) -> Predictor:
        from raypan.tasks.verification.adaptation import adapted
        from raypan.tasks.verification.reference_sample import sampled

        if not predictor.model.embedder():
            raise UserError(
                f"a {predictor.model.settings.name} model reads two texts together, and only one"
                " that embeds each text alone can be adapted. Leave out -m to adapt the default"
            )
        texts = sampled(reference)
        return adapted(predictor, [text for text, _ in texts], [author for _, author in texts])

    def adapt_among(self, predictor: Predictor, texts: Sequence[str]) -> Predictor | None:
        from raypan.tasks.verification.adaptation import among

        return among(predictor, texts)

    def answers(self, records: pa.Table, scores: Scores) -> pa.Table:
        is_doubted = False if scores.is_doubted is None else scores.is_doubted
        kinds = np.where(scores.values == NO_ANSWER, np.add(1, is_doubted), 0)
        otherwise = pa.array([None, TOO_CLOSE, UNFAMILIAR], pa.string()).take(kinds)
        reasons = pc.coalesce(pa.array(scores.reasons, pa.string()), otherwise)
        columns = [records["id"], scores.values, reasons, scores.likelihood_ratios()]
        return pa.table(columns, schema=self.answer_schema)

    def write_pan(
        self, tables: Iterable[pa.Table], out: Uri, source: Source | None = None
    ) -> list[str]:
        return answers.write(tables, out)

    def owns(self, truth: Uri) -> bool:
        if not truth.is_folder() or prepared_folder.task_at(truth) == self.name:
            return True
        inventory = Inventory(truth)
        return any(map(format_of, inventory.files)) or bool(text_files(inventory))

    def read_labels(self, source: Source) -> tuple[pa.Table, ReadReport]:
        from raypan.tasks.verification.formats import reader

        return reader.truth_records(source)

    def kept_of_labels(self, source: Source, ids: Sequence[str], flag: str) -> pa.Table:
        from raypan.tasks.verification.formats import reader

        return reader.kept_of_labels(source, ids, flag)

    def read_answers(self, file: Uri, records: pa.Table) -> Scores:
        values, ratios = answers.read(file, records["id"].to_pylist())
        return Scores(values, [None] * len(records), log10_lr=ratios)

    def subsets(self, records: pa.Table) -> dict[str, Any]:
        topics = neighbours(records, "topics")
        known = np.not_equal(topics, None).all(axis=1)  # type: ignore[call-overload]
        same = topics[:, 0] == topics[:, 1]
        return {"same topic": known & same, "cross topic": known & ~same}


TASK = Verification()
