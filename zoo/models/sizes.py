"""The types of models' size options. A weights file sets them, so each has a limit."""

from typing import Annotated

from pydantic import Field

MAX_WIDTH, MAX_LAYERS = 65_536, 100

Width = Annotated[int, Field(ge=1, le=MAX_WIDTH)]
Widths = Annotated[tuple[Width, ...], Field(max_length=MAX_LAYERS)]
Layers = Annotated[int, Field(ge=1, le=MAX_LAYERS)]
