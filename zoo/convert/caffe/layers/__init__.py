"""One rule for each type of layer. Importing this package fills `RULES`."""

from zoo.convert.caffe.layers import (  # noqa: F401
    arithmetic,
    detection,
    linear,
    normalization,
    pointwise,
    pooling,
    recurrent,
    resizing,
    shaping,
)
from zoo.convert.caffe.step import RULES as RULES
