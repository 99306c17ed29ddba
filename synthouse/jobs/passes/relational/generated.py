"""The generated tables that a batch refers to, wherever their files now lie."""

from concurrent.futures import ThreadPoolExecutor

from synthouse.jobs.passes.relational.reading import Parent
from synthouse.pipeline.parquet.dataset import Dataset, read_footer
from synthouse.pipeline.parquet.writer import DataFile
from synthouse.pipeline.runs.run import Run
from synthouse.synth.errors import SynthouseError
from synthouse.synth.relational.link import Link
from synthouse.synth.storage.paths import StoragePath


def generated_parents(run: Run, links: list[Link]) -> list[tuple[Link, Parent]]:
    """What a growing table adds, it adds under the rows that its main parent adds."""
    pairs = []
    for link in links if run.parents else ():  # a model on its own has only categories
        parent, only_new = run.parents[link.reference.table], run.order.kept_rows and link.reference.role == "main"
        if parent.is_published:
            sources = [published(parent, only_new=bool(only_new))]
        elif parent.finished("generate"):
            kept = [published(parent)] if parent.order.kept_rows and not only_new else []
            sources = [*kept, _source(parent, parent.staged(), parent.batch().files)]
        else:
            raise SynthouseError(f"The batch of its parent {parent.order.table} is gone. Run again to make another.")
        pairs.append((link, Parent(sources)))
    return pairs


def published(run: Run, only_new: bool = False) -> Dataset:
    manifest = run.target.manifest()
    assert manifest is not None
    return _source(run, run.target.root, manifest.files[manifest.kept_files * only_new :])


def _source(run: Run, root: StoragePath, files: list[DataFile]) -> Dataset:
    with ThreadPoolExecutor(8) as threads:
        footers = list(threads.map(lambda file: read_footer(root, file.path)[0], files))
    fields, partition_by = run.order.source_fields or [], run.settings.partitions
    return Dataset(root=root, fields=fields, partition_by=partition_by, files=footers, partition=run.target.partition)
