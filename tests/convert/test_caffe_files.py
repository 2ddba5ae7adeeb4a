"""Reading Caffe's files as people have them, refusing the rest, and fuzzing both readers."""

import random
import re

import numpy as np
import pytest
from caffe_files import (
    blob,
    caffemodel,
    convert,
    declared,
    field,
    in_onnxruntime,
    layer,
    source,
    varint,
    write_net,
)

from zoo.convert import from_caffe
from zoo.convert.caffe import schema
from zoo.convert.caffe.layers import RULES
from zoo.errors import ZooError

DENSE = "inner_product_param { num_output: 2 bias_term: false }"
NET = source("x", 1, 3) + layer("InnerProduct", settings=DENSE)
MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)
WEIGHTS = {"y": [MATRIX]}


def message(*arguments, **options):
    with pytest.raises(ZooError) as caught:
        from_caffe(*arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + NET.replace("\n", " # caf\xe9\r\n").encode("latin-1"),
        NET.replace("\n", " # note\r").encode(),
        NET.replace("{", ": <").replace("}", ">;").replace('"', "'").encode(),
        NET.replace("false", "False engine: MKL2017").encode(),
        b'input: "x" input_dim: [1, 3, 1, 1]\n'
        b'layers { name: "y" type: INNER_PRODUCT bottom: "x" top: "y" blobs_lr: 1.0f '
        b"weight_decay: 1 " + DENSE.encode() + b"}",
    ],
)
def test_spellings_of_one_net(tmp_path, content):
    paths = write_net(tmp_path, "", WEIGHTS)
    paths[0].write_bytes(content)
    assert np.array_equal(from_caffe(*paths).file.arrays["y.weight"], MATRIX)


SHAPE = field(7, field(1, 2) + field(1, 3))
ONE_BY_ONE = [varint(5 << 3 | 5) + value.tobytes() for value in MATRIX.ravel()]


@pytest.mark.parametrize(
    "content",
    [
        caffemodel({"y": [SHAPE + b"".join(ONE_BY_ONE)]}),
        caffemodel(
            {"y": [ONE_BY_ONE[0] + field(5, MATRIX.tobytes()[4:20]) + ONE_BY_ONE[5] + SHAPE]}
        ),
        caffemodel({"y": [SHAPE + field(5, MATRIX[0].tobytes()) + field(5, MATRIX[1].tobytes())]}),
        caffemodel({"y": [blob(MATRIX) + field(6, bytes(24))]}),
        field(100, field(1, "y") + field(143, b"\xff\xff") + field(7, blob(MATRIX))),
        field(2, field(4, "y") + field(6, blob(MATRIX))),
        field(2, field(1, field(1, "y") + field(50, blob(MATRIX)))),
    ],
    ids=["unpacked", "mixed", "pieces", "diff", "a fork's field", "V1", "V0"],
)
def test_encodings_of_one_blob(tmp_path, content):
    paths = write_net(tmp_path, NET, {})
    paths[1].write_bytes(content)
    assert np.array_equal(from_caffe(*paths).file.arrays["y.weight"], MATRIX)


def test_all_problems_come_in_one_message_with_their_lines(tmp_path):
    conv = "convolution_param { num_output: 3 kernel_size: 1 bias_term: false\nholes: 2 }"
    text = source("x", 1, 3, 4, 4) + layer("Convolution", "x", "a", conv)
    text += layer("Mystery", "a", "b", "mystery_param { size: 3 }")
    text += layer("Pooling", "b", "c", "pooling_param { pool: MEDIAN }")
    text += (
        layer("PReLU", "c", "d") + layer("Bias", "d", "e") + layer("ReLU", "e", "f", "quantize: 1")
    )
    weights = {"a": [np.ones((3, 2, 1, 1))], "e": [np.ones(7)]}
    lines = message(*write_net(tmp_path, text, weights)).splitlines()
    expected = [
        "(7 problems)",
        "line 2: layer 'a' (Convolution) needs a weight of 3 x 3 x 1 x 1, but has one of 3 x 2 x 1",
        "line 3: layer 'a' (Convolution) has the unknown setting 'convolution_param.holes'",
        "line 4: layer 'b' (Mystery) is of an unknown type",
        "line 5: layer 'c' (Pooling) has an invalid setting",
        "line 6: layer 'd' (PReLU) has no weights",
        "line 7: layer 'e' (Bias) needs a bias of 3, but has one of 7",
        "line 8: layer 'f' (ReLU) has the unknown setting 'quantize'",
    ]
    assert [part for part, line in zip(expected, lines, strict=True) if part not in line] == []


@pytest.mark.parametrize(
    ("text", "weights", "words"),
    [
        (layer("Python", settings='python_param { module: "m" layer: "L" }'), None, "m.L"),
        (layer("Relu"), None, "Did you mean 'ReLU'"),
        (layer("ReLU", "z"), None, "reads 'z', which no earlier layer gives"),
        (layer("ReLU") + layer("TanH"), None, "gives 'y', which already exists"),
        (layer("ReLU") + layer("TanH", "x", "x"), None, "overwrites 'x', which 'y' also reads"),
        (layer("TanH") + layer("Eltwise", "y x", name="e"), None, "runs in place"),
        (layer("ReLU", settings="include { phase: TEST } exclude { stage: 'a' }"), None, "both"),
        (layer("ReLU", settings="exclude { flavour: 1 }"), None, "'exclude.flavour'"),
        (layer("ReLU") + "layers { }", None, "never both"),
        (layer("ReLU") + "default_forward_type: FLOAT16", None, "default_forward_type"),
        (layer("ReLU")[:-3], None, "line 2: this brace is never closed"),
        ("layer {" + "a {" * 100, None, "nest more than"),
        (layer("ReLU"), WEIGHTS, "takes no weights"),
        (layer("InnerProduct", settings=DENSE), {"y": [MATRIX.T]}, "has one of 3 x 2"),
        (layer("InnerProduct", settings=DENSE), {"y": [MATRIX, [1, 2]]}, "but has 2"),
        (layer("InnerProduct", settings=DENSE), {"y": [SHAPE + field(5, bytes(8))]}, "damaged"),
        (layer("Scale", settings="scale_param { filler { value: 1 } }"), {}, "has no weights"),
        (layer("Bias") + layer("Bias", "y", "z", name="y"), {"y": [[1, 2, 3]]}, "on line 2"),
        (layer("InnerProduct", settings=DENSE.replace("2", "999999999")), None, "past 2 GiB"),
        (layer("Tile", settings="tile_param { tiles: 2000000000 }"), None, "would give a blob"),
    ],
)
def test_refusals(tmp_path, text, weights, words):
    assert words in message(*write_net(tmp_path, source("x", 1, 3) + text, weights))


def test_files_that_are_not_what_they_should_be(tmp_path):
    net, weights = write_net(tmp_path, NET, WEIGHTS)
    other = tmp_path / "other"
    assert "swapped" in message(weights, net)
    assert "is text" in message(net, net)
    assert "Cannot read" in message(net, other)
    for content, words in [
        (weights.read_bytes()[:-5], "cut short"),
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS"),
        (b"\x89HDF\r\n\x1a\n\0", "HDF5"),
        (b"\n<!DOCTYPE html>", "web page"),
        (blob(MATRIX), "--mean"),
    ]:
        other.write_bytes(content)
        assert words in message(net, other)
    other.write_text('net: "models/train_val.prototxt"\nbase_lr: 0.01\n')
    assert re.search("solver file.*models/train_val.prototxt", message(other))


DATA = (
    'transform_param { crop_size: 4 mean_value: [1, 2, 3] scale: 0.5 } data_param { source: "s" }'
)
TRAINING = (
    layer("Data", "", "data label", DATA + " include { phase: TRAIN }")
    + layer("Data", "", "data label", DATA + " include { phase: TEST }")
    + layer("Mystery", "data", "data", "include { phase: TRAIN }")
    + layer("Power", "data", "data", "include { stage: 'twice' } power_param { scale: 2 }", "twice")
    + layer("TanH", "data", "data", "include { min_level: 2 }", "deep")
    + layer("InnerProduct", "data", "side", DENSE)
    + layer("SoftmaxWithLoss", "side label", "side_loss", "loss_weight: 0.3")
    + layer("InnerProduct", "data", "fc", "inner_product_param { num_output: 500 }")
    + layer("Accuracy", "fc label", "accuracy", "accuracy_param { top_k: 5 }")
    + layer("SoftmaxWithLoss", "fc label", "loss", "loss_param { ignore_label: 9 }")
)


def test_a_training_net_is_deployed(tmp_path):
    conversion = convert(tmp_path, TRAINING)
    graph = conversion.file.outline.graph
    assert declared(graph.input) == {"data": ["batch", 3, 4, 4]}
    assert list(declared(graph.output).items()) == [
        ("loss", ["batch", 500]),
        ("side_loss", ["batch", 2]),
    ]
    facts = conversion.facts
    assert (facts.output, facts.preprocessing.mean) == ("probabilities", (1, 2, 3))
    assert conversion.layers == {"InnerProduct": 2, "Softmax": 2}
    assert {"Power", "TanH"} < set(convert(tmp_path, TRAINING, stages=["twice"], level=2).layers)
    assert "Did you mean 'twice'" in message(*write_net(tmp_path, TRAINING), stages=["twise"])


@pytest.mark.parametrize(
    ("filler", "deviation"),
    [
        ("", (2 / 200) ** 0.5),
        ("weight_filler { type: 'xavier' }", (1 / 200) ** 0.5),
        ("weight_filler { type: 'msra' variance_norm: FAN_OUT }", (2 / 50) ** 0.5),
        ("weight_filler { type: 'gaussian' std: 3 sparse: 25 }", 3 * 0.5**0.5),
        ("weight_filler { type: 'uniform' min: -3 max: 3 }", 3**0.5),
        ("weight_filler { type: 'constant' }", 0),
    ],
)
def test_fillers(tmp_path, filler, deviation):
    dense = layer("InnerProduct", settings=f"inner_product_param {{ num_output: 50 {filler} }}")
    conversion = convert(tmp_path, source("x", 1, 200) + dense)
    assert conversion.file.arrays["y.weight"].std() == pytest.approx(deviation, rel=0.05)
    assert any("He's" in note for note in conversion.notes) == (not filler)


def random_settings(draw, descriptor, depth=0):
    words = []
    for entry in draw.sample(
        list(descriptor.fields), min(len(descriptor.fields), draw.randint(0, 4))
    ):
        if entry.message_type:
            inner = random_settings(draw, entry.message_type, depth + 1) if depth < 2 else ""
            words.append(f"{entry.name} {{ {inner} }}")
            continue
        values = {
            entry.TYPE_STRING: [
                "'bilinear'",
                "'gaussian'",
                "'xavier'",
                "'positive_unitball'",
                "''",
            ],
            entry.TYPE_BOOL: [0, 1],
            entry.TYPE_FLOAT: [0, 1, -1, 0.5, 2, 4, 1e38, "nan", "inf"],
            entry.TYPE_UINT32: [0, 1, 1, 2, 2, 3, 4, 2**32 - 1],
        }.get(entry.type, [-5, -2, -1, 0, 1, 2, 3, 4, 2**31 - 1])
        values = list(entry.enum_type.values_by_name) if entry.enum_type else values
        count = draw.choice([1, 1, 2, 4]) if entry.default_value == [] else 1
        words += [f"{entry.name}: {draw.choice(values)}" for _ in range(count)]
    return " ".join(words)


def random_net(draw):
    """Valid text with arbitrary meaning, which gets past the parser to the layers' rules."""
    fields = {f.name.replace("_", ""): f for f in schema.new("Layer").DESCRIPTOR.fields}
    others = dict.fromkeys(["deconvolution", "im2col"], "convolution") | {"normalize": "norm"}
    others |= dict.fromkeys(["lstm", "rnn"], "recurrent")
    shape = [draw.choice([1, 2, 4]) for _ in range(draw.choice([0, 1, 2, 3, 4, 4, 4, 4, 5]))]
    text, blobs = source("x", *shape), ["x"]
    for index in range(draw.randint(1, 2)):
        kind = draw.choice([*RULES, "Data", "DummyData", "SoftmaxWithLoss", "EuclideanLoss"])
        entry = fields.get(
            others.get(kind.lower(), kind.lower()) + "param", fields["transformparam"]
        )
        settings = f"{entry.name} {{ {random_settings(draw, entry.message_type)} }}"
        least = RULES[kind].bottoms[0] if kind in RULES else draw.randint(0, 2)
        bottoms = draw.choices(blobs, k=least + (draw.random() < 0.15))
        tops = [f"t{index}", f"u{index}"][: draw.choice([0, 2] + [1] * 8)]
        tops = bottoms[:1] if draw.random() < 0.1 else tops
        text += layer(kind, " ".join(bottoms), " ".join(tops), settings, name=f"n{index}")
        blobs += tops
    return text


def mutated(draw, content):
    content = bytearray(content)
    for _ in range(draw.randint(1, 3)):
        start = draw.randrange(len(content) + 1)
        end, other = start + draw.choice([0, 1, 1, 4, 30]), draw.randrange(len(content) + 1)
        content[start:end] = draw.choice([draw.randbytes(1), b"", content[other : other + 12]])
    return bytes(content)


def fuzz_once(folder, seed):
    """True if the input became a model. Anything but that or a ZooError is a failure."""
    draw = random.Random(seed)
    paths = write_net(folder, NET, WEIGHTS) if seed % 4 == 0 else write_net(folder, TRAINING)
    if seed % 4 < 2:
        victim = draw.choice(paths)
        victim.write_bytes(mutated(draw, victim.read_bytes()))
    else:
        paths[0].write_text(random_net(draw))
    try:
        conversion = from_caffe(*paths)
    except ZooError as error:
        assert "checker" not in str(error)
        return False
    if seed % 4 >= 2:
        shapes = conversion.facts.input_shapes
        if max(np.prod(s) for s in declared_sizes(conversion)) < 1e6:
            in_onnxruntime(conversion.to_proto(), {n: np.zeros(s, "f") for n, s in shapes.items()})
    return True


def declared_sizes(conversion):
    graph = conversion.file.outline.graph
    for sizes in declared([*graph.input, *graph.output]).values():
        yield [float(size) if isinstance(size, int) else 4 for size in sizes]


def test_any_input_ends_in_a_model_or_a_clear_error(tmp_path):
    converted = sum(fuzz_once(tmp_path, seed) for seed in range(300))
    assert 20 < converted < 280
