"""The sections of a config that apply to all of its tables: `spark`, `airflow`, `retention` and `queries`."""

import datetime
import re
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from synthouse.pipeline.stages import SparkStage, Stage
from synthouse.synth.settings import ConfigSection, Sql

CONNECT_SETTINGS = "SYNTHOUSE_SPARK"  # the environment variable in which a DAG passes a SparkConfig to a stage
WITHOUT_SPARK = "SYNTHOUSE_WITHOUT_SPARK"  # and the one by which it tells a stage that its tables are small
# Tasks exchange large summaries. At Spark's default batch size, those of a big table take 300 MB outside the heap.
STAGE_DEFAULTS = {"spark.sql.execution.arrow.maxBytesPerBatch": "4m"}
YEAR_OF_MINUTES = 525_600
Minutes = Annotated[float, Field(gt=0, le=YEAR_OF_MINUTES)]


def is_local_master(master: str) -> bool:
    return bool(re.fullmatch(r"local(\[.*\])?", master))


class SparkConfig(ConfigSection):
    master: str = "local[*]"
    remote: Annotated[str, Field(pattern="^sc://")] | None = None
    conf: dict[str, str] = Field(default_factory=dict)
    stages: dict[SparkStage, dict[str, str]] = Field(default_factory=dict)
    min_values: NonNegativeInt = 4_000_000  # tables with fewer rows times columns are worked on without Spark

    @field_validator("remote")
    @classmethod
    def _holds_no_secret(cls, remote: str) -> str:
        if "token=" in remote:
            raise ValueError("a token does not belong in a config. Set SPARK_CONNECT_AUTHENTICATE_TOKEN")
        return remote

    def for_stage(self, stage: str) -> "SparkConfig":
        """Return the settings of one stage, with its entries under `stages` merged into `conf`."""
        own = next((conf for name, conf in self.stages.items() if name == stage), {})
        return self.model_copy(update={"conf": STAGE_DEFAULTS | self.conf | own, "stages": {}})

    def conf_under(self, master: str) -> dict[str, str]:
        """Return `conf` for this master. A local one has no GPU to hand out, and its tasks would wait for ever."""
        asks_for_gpu = re.compile(r"spark\.(executor|task)\.resource\.gpu\.").match
        return {key: value for key, value in self.conf.items() if not (asks_for_gpu(key) and is_local_master(master))}


class AirflowConfig(ConfigSection):
    spark_connection: str = "spark_default"
    aws_connection: str | None = None
    train_queue: str | None = None
    train_pool: str | None = None
    retries: Annotated[int, Field(ge=0, le=100)] = 2
    retry_minutes: Annotated[float, Field(ge=0, le=YEAR_OF_MINUTES)] = 5
    timeout_minutes: Minutes = 720
    stage_timeout_minutes: dict[Stage | SparkStage, Minutes] = Field(default_factory=dict)
    wait_minutes: Minutes = 360  # for a ready marker
    catch_up_from: datetime.date | None = None


class RetentionConfig(ConfigSection):
    days: Annotated[float, Field(gt=0, le=36_500)] = 30
    sample_hours: Annotated[float, Field(gt=0, le=876_000)] = 48
    versions: PositiveInt = 1


class QueryConfig(ConfigSection):
    sql: Sql
    tolerance: Annotated[float, Field(ge=0)] = 0.1  # the largest error, as a share of the source's answer
    level: Literal["warning", "error"] = "warning"
