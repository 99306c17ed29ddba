"""The names of the stages that a run goes through. Each is a script in `synthouse/jobs`."""

from typing import Literal, get_args

Stage = Literal["profile", "sample", "train", "generate", "audit", "publish"]
SparkStage = Literal["extract", "profile", "sample", "generate", "audit"]  # extract comes before a run begins

STAGES: tuple[Stage, ...] = get_args(Stage)
SPARK_STAGES: tuple[SparkStage, ...] = get_args(SparkStage)
GENERATING_STAGES: tuple[Stage, ...] = ("generate", "audit", "publish")  # all that is left when nothing is learned
