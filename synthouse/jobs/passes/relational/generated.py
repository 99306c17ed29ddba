"""Finds the generated tables that a batch refers to, whether they are published or still staged."""

from dataclasses import replace

import pyarrow as pa

from synthouse.jobs.passes.relational.ancestry import Ancestry
from synthouse.jobs.passes.relational.link_joins import LinkedTables
from synthouse.jobs.passes.relational.reading import OtherTable
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.parquet.footers import read_footers
from synthouse.pipeline.parquet.writer import DataFile
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.workers import Workers
from synthouse.synth.errors import SynthouseError
from synthouse.synth.privacy.subjects import Subject
from synthouse.synth.relational.link import Link
from synthouse.synth.storage.paths import StoragePath

MAIN_PARENT_SPLIT_ROWS = 250_000


def generated_parents(workers: Workers, run: Run, links: list[Link], folder: StoragePath) -> LinkedTables:
    """Pair each link with its generated parent. The columns of that parent's ancestors are joined to it in `folder`.

    Rows that are appended go under the main parent's new rows, if it has any.
    """
    ancestry, pairs = Ancestry(workers, folder, generated_datasets), list[tuple[Link, OtherTable | None]]()
    for link in links:
        if link.reference.role == "self":
            pairs.append((link, None))
        elif not run.spec.model:  # in `synthouse generate`, the keys of lookup tables are just categories
            parent, is_main = run.relative(link.reference.table), link.reference.role == "main"
            is_appended = run.spec.published_rows > 0 and not run.spec.appends_under_old_parents
            datasets = generated_datasets(parent, only_new=is_main and is_appended)
            datasets = [each.replace(split_rows=MAIN_PARENT_SPLIT_ROWS) for each in datasets] if is_main else datasets
            table = ancestry.table(parent, link.parent_columns, datasets)
            if is_main and (above := parent.spec.main_reference):  # it tells which histories are cousins
                table = replace(table, subject=Subject(columns=above.columns))
            pairs.append((link, table))
    return pairs


def generated_datasets(run: Run, only_new: bool = False) -> list[Dataset]:
    """Return the rows that a table has after its run. With `only_new`, return only what that run adds."""
    if run.is_published:
        return [published_dataset(run, only_new)]
    if not run.stages.is_finished("generate"):
        raise SynthouseError(f"The batch of {run.spec.table} is gone. Run again to make another.")
    kept = [published_dataset(run)] if run.spec.published_rows and not only_new else []
    return [*kept, dataset_of(run, run.stages.staged_batch(), run.batch().files)]


def published_dataset(run: Run, only_new: bool = False) -> Dataset:
    """Return a run's published table. With `only_new`, return only what an append-only table added last."""
    manifest = run.target.manifest()
    assert manifest is not None
    return dataset_of(run, run.target.root, manifest.files[manifest.kept_files :] if only_new else manifest.files)


def dataset_of(run: Run, root: StoragePath, files: list[DataFile], schema: pa.Schema | None = None) -> Dataset:
    """Return some files of a run's twin, to be read with this schema or else with the source's types."""
    footers = [file for file, _ in read_footers(root, [file.path for file in files])]
    fields, partition_by = list(schema or run.spec.source_fields or []), run.settings.partitions
    return Dataset(root=root, fields=fields, partition_by=partition_by, files=footers, partition=run.target.partition)
