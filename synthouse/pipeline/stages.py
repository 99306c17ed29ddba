"""The names of the stages that a run goes through. Each is a script in `synthouse/jobs`."""

from typing import Literal, get_args

Stage = Literal["profile", "sample", "train", "generate", "complete", "audit", "publish"]
# Extract and filter come before a run begins, and sql belongs to a whole group of runs.
SparkStage = Literal["extract", "filter", "profile", "sample", "generate", "complete", "audit", "sql"]

STAGES: tuple[Stage, ...] = get_args(Stage)
SPARK_STAGES: tuple[SparkStage, ...] = get_args(SparkStage)
GENERATING_STAGES: tuple[Stage, ...] = ("generate", "audit", "publish")  # all that is left when nothing is learned
