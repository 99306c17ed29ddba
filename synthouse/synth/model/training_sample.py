"""The sample, encoded as an engine learns from it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from safetensors.numpy import load, save

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.columns.base import Codes
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.relational.parents import conditioning_bands
from synthouse.synth.sampling.strata import Strata, bands_of
from synthouse.synth.seeds import derive
from synthouse.synth.storage.documents import Document
from synthouse.synth.storage.paths import StoragePath


class SampleRecord(Document):
    strata: Strata


@dataclass(frozen=True)
class TrainingSample:
    strata: Strata
    codes: Codes  # [drawn columns, rows]
    conditioning: Ints  # [rows, given columns]
    weights: Floats  # how many of the source's rows each row stands for
    subjects: Ints | None = None  # a number for each row's subject, if the table has any

    @staticmethod
    def of(sample: pa.Table, profile: Profile, strata: Strata, seed: int) -> "TrainingSample":
        rng = np.random.default_rng(derive(seed, "encode"))
        columns = profile.as_drawn(sample, rng)
        slots, ranks = Codes.stack([plan.encode(columns[name], rng) for name, plan in profile.drawn.items()])
        bands = bands_of(sample, profile.select(strata.columns))
        members = strata.find(bands)
        return TrainingSample(
            strata=strata,
            codes=Codes(slots.astype(np.min_scalar_type(slots.max())), ranks.astype(np.float32)),
            conditioning=conditioning_bands(sample, profile.parent_conditioning)
            if profile.parent_conditioning
            else strata.fill(bands, rng),
            weights=np.array(strata.rows)[members] / np.bincount(members)[members],
            subjects=profile.policy.subject_numbers(sample),
        )

    def save(self, folder: StoragePath) -> None:
        SampleRecord(strata=self.strata).write(folder / "strata.json")
        arrays = {**self.codes._asdict(), "given": self.conditioning, "weights": self.weights}
        arrays |= {} if self.subjects is None else {"subjects": self.subjects}
        (folder / "codes.safetensors").write_bytes(save(arrays))

    @staticmethod
    def load(folder: StoragePath) -> "TrainingSample":
        strata = SampleRecord.read(folder / "strata.json").strata
        arrays = load((folder / "codes.safetensors").read_bytes())
        codes = Codes(arrays["slots"], arrays["ranks"])
        return TrainingSample(strata, codes, arrays["given"], arrays["weights"], arrays.get("subjects"))
