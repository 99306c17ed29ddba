"""The JSON documents that outlive a process. Each carries the version of its format."""

import base64
import errno
import json
import os
from typing import Annotated, Any, Self

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from synthouse.synth.errors import InputError
from synthouse.synth.places import Place, write_whole

FORMAT = 4
FIRST_SAFE_FORMAT = 4  # earlier releases did not look for subjects, so their models and rows may hold real people


def _field_from_json(field: Any) -> pa.Field:
    if isinstance(field, pa.Field):
        return field
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(field["arrow"]))).field(0)


def _field_to_json(field: pa.Field) -> dict[str, str]:
    # Name and type are there for people; only Arrow's own encoding is read back.
    exact = base64.b64encode(pa.schema([field]).serialize()).decode()
    return {"name": field.name, "type": str(field.type), "arrow": exact}


ArrowField = Annotated[pa.Field, PlainValidator(_field_from_json), PlainSerializer(_field_to_json)]


class Record(BaseModel):
    """A part of a document."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")

    def changed(self, **changes: Any) -> Self:
        """Unlike `model_copy`, it carries over nothing that was cached."""
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | changes)


class Document(Record):
    format: int = FORMAT

    def write(self, path: Place) -> None:
        write_whole(path, self.model_dump_json(indent=1).encode())

    @classmethod
    def read(cls, path: Place) -> Self:
        try:
            content = json.loads(path.read_bytes())
            if content["format"] > FORMAT:
                raise InputError(
                    f"{path} has format {content['format']}, and this release reads up to {FORMAT}. Upgrade synthouse."
                )
            return cls.model_validate(content)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError) as error:
            # Any other, such as a store that does not answer, may pass, and must not be taken for a missing file.
            raise InputError(f"Cannot read {path}: {os.strerror(error.errno or errno.ENOENT)}.") from None
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is damaged, or synthouse did not write it.") from None
