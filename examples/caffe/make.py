"""Write the example's weights, labels and picture, and the output that NumPy expects for it."""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from zoo.convert.caffe import schema

HERE = Path(__file__).parent
MEAN, SCALE = 128, 0.01

# Each kernel differences two neighbours across one direction of line.
ACROSS = {"horizontal": (1, 0), "vertical": (0, 1), "rising": (1, 1), "falling": (1, -1)}
edges = np.zeros((4, 3, 3, 3))
for kernel, (down, right) in zip(edges, ACROSS.values(), strict=True):
    kernel[:, 1 + down, 1 + right] = 1 / (3 * np.hypot(down, right))
    kernel[:, 1 - down, 1 - right] = -1 / (3 * np.hypot(down, right))
vote = 10 * np.eye(4)

net = schema.new("StoredNet")
for name, arrays in {"edges": [edges], "vote": [vote, np.zeros(4)]}.items():
    layer = net.layer.add(name=name.encode())
    for array in arrays:
        blob = schema.new("PackedBlob")
        blob.shape.dim.extend(array.shape)
        blob.data.append(array.astype("<f4").tobytes())
        layer.blobs.append(blob.SerializeToString())
(HERE / "stripes.caffemodel").write_bytes(net.SerializeToString())
(HERE / "labels.txt").write_text("".join(f"{name}\n" for name in ACROSS))

rows, columns = np.indices((32, 32))
wave = np.sin((rows + columns) * np.pi / 6)
pixels = (128 + wave[..., None] * [120, 90, 60]).astype(np.uint8)
Image.fromarray(pixels).save(HERE / "rising.png")

data = (pixels[..., ::-1].transpose(2, 0, 1) - float(MEAN)) * SCALE
patches = sliding_window_view(data, (3, 3), axis=(1, 2))
scores = np.exp(vote @ np.abs(np.einsum("cyxij,kcij->kyx", patches, edges)).mean(axis=(1, 2)))
np.save(HERE / "in.npy", data[None].astype(np.float32))
np.save(HERE / "out.npy", (scores / scores.sum())[None].astype(np.float32))
