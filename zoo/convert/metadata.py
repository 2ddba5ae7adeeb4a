"""What zoo keeps in an ONNX file's metadata: each field as JSON, under the key `zoo.FIELD`."""

import json
from collections.abc import Mapping
from typing import Literal, Self

import onnx
from pydantic import BaseModel, PositiveInt, ValidationError

from zoo.datasets import Preprocessing
from zoo.errors import ZooError

FORMAT_VERSION = 1
PREFIX = "zoo."

OutputKind = Literal["logits", "probabilities", "detections", "raw"]


class ModelFacts(BaseModel):
    """`output` says what the first output is. `input_shapes` gives free axes their usual sizes."""

    format_version: int = FORMAT_VERSION
    classes: tuple[str, ...] = ()
    vocabulary: tuple[str, ...] = ()
    preprocessing: Preprocessing | None = None
    input_shapes: dict[str, tuple[PositiveInt, ...]] = {}
    output: OutputKind | None = None

    @classmethod
    def read(cls, metadata: Mapping[str, str], source: object = "The model") -> Self:
        """From a model's `metadata_props`, as a mapping. `source` names it in messages."""
        try:
            fields = {
                name: json.loads(metadata[PREFIX + name])
                for name in cls.model_fields
                if PREFIX + name in metadata
            }
            version = fields.get("format_version")
            if isinstance(version, int) and version > FORMAT_VERSION:
                raise ZooError(
                    f"{source} has metadata of version {version}, and this zoo reads up to "
                    f"{FORMAT_VERSION}. Upgrade zoo."
                )
            return cls.model_validate(fields)
        except (ValueError, RecursionError) as error:
            cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
            raise ZooError(
                f"{source} has damaged `{PREFIX}*` metadata ({cause}). Convert or export it again."
            ) from error

    def as_metadata(self) -> dict[str, str]:
        fields = self.model_dump(mode="json")
        return {PREFIX + name: json.dumps(value) for name, value in fields.items() if value}

    def write(self, model: onnx.ModelProto) -> None:
        """Replace zoo's keys in the model's metadata, and keep all others."""
        others = {p.key: p.value for p in model.metadata_props if not p.key.startswith(PREFIX)}
        onnx.helper.set_model_props(model, others | self.as_metadata())
