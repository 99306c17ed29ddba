"""Opens the twin and the source of a table as DataFrames. Tasks read the files with pyarrow, as in every other pass."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql.pandas.types import from_arrow_schema

from synthouse.jobs.passes.relational.generated import dataset_of, generated_datasets
from synthouse.jobs.passes.spark_tables import quoted_column
from synthouse.pipeline.parquet.dataset import Dataset, LookBack, Split
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.sql.column_types import sql_schema
from synthouse.pipeline.sql.subject_masks import MASK_BITS, mask_name
from synthouse.synth.arrow import values
from synthouse.synth.privacy.subjects import SUBJECT, Subject

ROW = "[row]"  # a number for each row, which also keeps a frame from having no column


def twin_frame(spark: SparkSession, run: Run, schema: pa.Schema, with_other_dates: bool) -> DataFrame:
    """Return a table as it will be once its run is published. Of a windowed table, it may be the run's date alone."""
    datasets = generated_datasets(run)
    for target in run.plan.retained_targets(run.spec.date, appends=False) if with_other_dates else ():
        if manifest := target.manifest():
            datasets.append(dataset_of(run, target.root, manifest.files).replace(partition=target.partition))
    return _frame(spark, [split for each in datasets for split in each.splits()], schema, None)


@dataclass(frozen=True)
class Sources:
    """The sources of a group's runs."""

    spark: SparkSession
    runs: Mapping[str, Run]

    def subjects(self, table: str) -> list[Subject]:
        """Return a table's kinds of subject. A copy has none, and a table without subjects has its rows."""
        run = self.runs[table]
        return [] if run.settings.is_copied else run.model.card().profile.policy.subjects or [Subject(columns=[ROW])]

    def frame(self, table: str, columns: list[str]) -> DataFrame:
        """Return these columns with a mask for each kind of subject. A windowed table has the run's date alone."""
        dataset, subjects = self.runs[table].dataset(), self.subjects(table)
        dates = dataset.look_back and dataset.look_back.replace(first=dataset.look_back.last)
        rows = self._with_subjects(table, dataset.replace(look_back=dates), columns, subjects)
        masks = {
            mask_name(index): functions.call_function("shiftleft", functions.lit(1).cast("long"), _bit_of(each))
            for index, each in enumerate(subjects)
        }
        return rows.withColumns(masks).select(*map(quoted_column, [*columns, *masks, ROW]))

    def _with_subjects(self, table: str, dataset: Dataset, columns: list[str], subjects: list[Subject]) -> DataFrame:
        """Read these columns and those of the subjects. A parent's subject is joined from the main parent."""
        wanted = {*columns, *(name for each in subjects for name in each.columns)}
        main = self.runs[table].spec.main_reference if SUBJECT in wanted else None
        wanted |= set(main.columns if main else ())
        wanted |= {dataset.look_back.date_column.column} if dataset.look_back else set()
        fields = [each for each in dataset.fields if any(f"{name}.".startswith(f"{each.name}.") for name in wanted)]
        rows = _frame(self.spark, dataset.splits(), pa.schema(fields), dataset.look_back)
        for name in wanted - {*rows.columns, SUBJECT}:  # a subject's column may be a field of a struct
            rows = rows.withColumn(name, functions.col(".".join(f"`{part}`" for part in name.split("."))))
        if main is None:
            return rows.withColumn(SUBJECT, quoted_column(ROW))
        subject = next(iter(self.subjects(main.table)), Subject(columns=main.key))
        parents = self._with_subjects(main.table, self.runs[main.table].dataset(), main.key, [subject])
        keys = [quoted_column(name).alias(f"[key {index}]") for index, name in enumerate(main.key)]
        parents = parents.groupBy(*keys).agg(functions.min(_hash_of(subject)).alias(SUBJECT))
        is_parent = [quoted_column(name) == quoted_column(f"[key {index}]") for index, name in enumerate(main.columns)]
        return rows.join(parents, is_parent, "left")


def _hash_of(subject: Subject) -> Column:
    """All rows without a subject get the same hash, so together they count as one."""
    return functions.xxhash64(*map(quoted_column, subject.columns))


def _bit_of(subject: Subject) -> Column:
    return functions.pmod(_hash_of(subject), functions.lit(MASK_BITS)).cast("int")


def _frame(spark: SparkSession, splits: list[Split], schema: pa.Schema, look_back: LookBack | None) -> DataFrame:
    """Return the rows of these splits with the columns of `schema` in Spark's types, and with `ROW`."""
    output = sql_schema(schema).append(pa.field(ROW, pa.int64()))
    stored = pa.schema([pa.field(each.name, values.value_type(each.type)) for each in schema])

    def read(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for index in (index for batch in batches for index in batch["id"].to_pylist()):
            first = index << 40
            for batch in (rows.batch for rows in splits[index].read(stored)):
                batch = batch.take(look_back.find(batch)[0]) if look_back else batch
                columns = [batch[each.name].cast(each.type, safe=False) for each in output if each.name != ROW]
                yield pa.record_batch([*columns, pa.arange(first, first + len(batch))], schema=output)
                first += len(batch)

    tasks = spark.range(len(splits), numPartitions=max(1, len(splits)))
    return tasks.mapInArrow(read, from_arrow_schema(output, prefer_timestamp_ntz=True))
