"""Writing small Caffe files, byte by byte, and running what they convert to."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from zoo.convert import from_caffe

SHARED = Path(__file__).parents[2] / "shared" / "data" / "caffe"


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    content = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(content)) + content


def blob(array):
    array = np.asarray(array, "<f4")
    return field(5, array.tobytes()) + field(7, field(1, b"".join(map(varint, array.shape))))


def caffemodel(weights):
    """`weights` maps layer names to lists of arrays, or of blobs that are already encoded."""
    layers = (
        field(1, name) + b"".join(field(7, b if isinstance(b, bytes) else blob(b)) for b in blobs)
        for name, blobs in weights.items()
    )
    return field(1, "net") + b"".join(field(100, layer) for layer in layers)


def layer(kind, bottoms="x", tops="y", settings="", name=None):
    edges = [f'bottom: "{b}"' for b in bottoms.split()] + [f'top: "{t}"' for t in tops.split()]
    name = name or (tops.split() or [kind])[0]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(edges)} {settings} }}\n'


def source(name, *shape):
    return layer("Input", "", name, f"input_param {{ shape {{ dim: {list(shape)} }} }}")


def write_net(folder, text, weights=None):
    paths = [folder / "net.prototxt"]
    paths[0].write_text(text)
    if weights is not None:
        paths.append(folder / "net.caffemodel")
        paths[1].write_bytes(caffemodel(weights))
    return paths


def convert(folder, text, weights=None, **options):
    return from_caffe(*write_net(folder, text, weights), **options)


def in_onnxruntime(model, feeds):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [port.name for port in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def in_engine(model, feeds):
    from zoo.convert import from_onnx
    from zoo.convert.check import run

    return run(from_onnx(model), feeds)


def assert_close(got, wanted, tolerance=1e-4):
    wanted = np.asarray(wanted)
    assert got.shape == wanted.shape
    scale = np.abs(wanted).max(initial=0)
    np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * scale)


def declared(ports):
    from zoo.convert.summary import declared_shapes

    return declared_shapes(ports)
