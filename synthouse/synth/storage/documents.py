"""Base classes for what is stored as JSON: models, manifests and the state of runs."""

import base64
import errno
import json
import os
from typing import Annotated, Any, ClassVar, Self

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, model_validator

from synthouse.synth.errors import InputError
from synthouse.synth.storage.migrations import FORMAT, migrate
from synthouse.synth.storage.paths import StoragePath, write_atomically


def _field_from_json(field: Any) -> pa.Field:
    if isinstance(field, pa.Field):
        return field
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(field["arrow"]))).field(0)


def _field_to_json(field: pa.Field) -> dict[str, str]:
    # The name and the type are written for people to read. Only Arrow's own encoding is read back.
    exact = base64.b64encode(pa.schema([field]).serialize()).decode()
    return {"name": field.name, "type": str(field.type), "arrow": exact}


ArrowField = Annotated[pa.Field, PlainValidator(_field_from_json), PlainSerializer(_field_to_json)]


class Record(BaseModel):
    """An immutable part of a document. Its field names are stored, so renaming one needs a migration."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")

    def replace(self, **changes: Any) -> Self:
        """Return a copy with these fields changed. Unlike `model_copy`, it drops the values of cached properties."""
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | changes)


class Document(Record):
    """A record that is stored as a file, with the version of its format. Older formats are migrated on reading."""

    kind: ClassVar[str] = ""  # the name under which `migrations.MIGRATIONS` lists its steps, if it has any

    format: int = FORMAT
    original_format: int = Field(default=FORMAT, exclude_if=lambda format: format == FORMAT)  # before any migration

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, fields: Any) -> Any:
        """As a validator, this also reaches a document inside another, such as the profile in a model card."""
        return migrate(cls.kind, fields) if isinstance(fields, dict) and "format" in fields else fields

    def write(self, path: StoragePath) -> None:
        write_atomically(path, self.model_dump_json(indent=1).encode())

    @classmethod
    def read(cls, path: StoragePath) -> Self:
        """Raises `InputError` if the file is missing, is damaged or comes from a later release."""
        try:
            content = json.loads(path.read_bytes())
            if content["format"] > FORMAT:
                raise InputError(
                    f"{path} has format {content['format']}, and this release reads up to {FORMAT}. Upgrade synthouse."
                )
            return cls.model_validate(content)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError) as error:
            # Other errors, such as a store that does not answer, may be temporary, and are left to be retried.
            raise InputError(f"Cannot read {path}: {os.strerror(error.errno or errno.ENOENT)}.") from None
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is damaged, or synthouse did not write it.") from None
