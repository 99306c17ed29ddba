"""Reads a config's YAML with every scalar as text, and refuses files that would exhaust memory."""

from pathlib import Path
from typing import Any

import yaml

from synthouse.synth.errors import InputError

MAX_CONFIG_BYTES = 2**21
MAX_CONFIG_VALUES = 500_000  # with aliases written out


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for pydantic to type, so that a column `NO` or `007` keeps its name."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return node


def _is_huge(given: Any) -> bool:
    """Whether the YAML has too many values once its aliases are expanded, as a small file can."""
    pending = [given]
    for _ in range(MAX_CONFIG_VALUES):
        value = pending.pop()
        pending += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if not pending or len(pending) > MAX_CONFIG_VALUES:
            break
    return bool(pending)


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        if len(content) > MAX_CONFIG_BYTES:
            raise InputError(f"{path} is over {MAX_CONFIG_BYTES // 2**20} MiB, the limit for a config.")
        given = yaml.load(content, _TextLoader)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a config.") from None
    if _is_huge(given):
        raise InputError(f"{path} has over {MAX_CONFIG_VALUES:,} values with its aliases written out.")
    return given
