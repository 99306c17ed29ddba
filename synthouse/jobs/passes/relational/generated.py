"""Finds the generated parents that a batch refers to, whether they are published or still staged."""

from concurrent.futures import ThreadPoolExecutor

from synthouse.jobs.passes.relational.reading import ParentTable
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.parquet.footers import read_footer
from synthouse.pipeline.parquet.writer import DataFile
from synthouse.pipeline.runs.run import Run
from synthouse.synth.errors import SynthouseError
from synthouse.synth.relational.link import Link
from synthouse.synth.storage.paths import StoragePath


def generated_parents(run: Run, links: list[Link]) -> list[tuple[Link, ParentTable]]:
    """Pair each link with its generated parent. Rows that are appended go under the main parent's new rows only."""
    pairs = []
    for link in links if run.spec.parents else ():  # in `synthouse generate`, keys of lookup tables are just categories
        parent, only_new = run.parent(link.reference.table), run.spec.published_rows and link.reference.role == "main"
        if parent.is_published:
            datasets = [published_dataset(parent, only_new=bool(only_new))]
        elif parent.stages.is_finished("generate"):
            kept = [published_dataset(parent)] if parent.spec.published_rows and not only_new else []
            datasets = [*kept, _dataset(parent, parent.stages.staged_batch(), parent.batch().files)]
        else:
            raise SynthouseError(f"The batch of its parent {parent.spec.table} is gone. Run again to make another.")
        pairs.append((link, ParentTable(datasets)))
    return pairs


def published_dataset(run: Run, only_new: bool = False) -> Dataset:
    """Return a run's published table. With `only_new`, return only what an append-only table added last."""
    manifest = run.target.manifest()
    assert manifest is not None
    return _dataset(run, run.target.root, manifest.files[manifest.kept_files :] if only_new else manifest.files)


def _dataset(run: Run, root: StoragePath, files: list[DataFile]) -> Dataset:
    with ThreadPoolExecutor(8) as threads:
        footers = list(threads.map(lambda file: read_footer(root, file.path)[0], files))
    fields, partition_by = run.spec.source_fields or [], run.settings.partitions
    return Dataset(root=root, fields=fields, partition_by=partition_by, files=footers, partition=run.target.partition)
