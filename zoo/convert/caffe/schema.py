"""Caffe's messages, as protobuf descriptors built at import, so that no `protoc` is needed.

A message is a run of `name:type`, with `*` after the type of a list, `=value` for a default that
is not zero, and `@number` where the binary encoding matters. Text files name their fields, so
most need no number, and the forks' clashing numbers never meet.
"""

import re
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Caffe's classes exist only at run time, so their fields cannot be type-checked.
Message = Any

_ENUMS = {
    "Phase": "TRAIN TEST",
    "Fan": "FAN_IN FAN_OUT AVERAGE",
    "ShareMode": "STRICT PERMISSIVE",
    "EltwiseOp": "PROD SUM MAX",
    "NormRegion": "ACROSS_CHANNELS WITHIN_CHANNEL",
    "PoolMethod": "MAX AVE STOCHASTIC",
    "RoundMode": "CEIL FLOOR",
    "ReductionOp": "- SUM ASUM SUMSQ MEAN",
    "BoxCode": "- CORNER CENTER_SIZE CORNER_SIZE",
    "BNMode": "LEARN INFERENCE",
    "ResizeMode": "- WARP FIT_SMALL_SIZE FIT_LARGE_SIZE_AND_PAD",
}

# The old `layers` name their type with an enum, in this order.
_OLD_TYPES = """
    NONE:None ACCURACY:Accuracy BNLL:BNLL CONCAT:Concat CONVOLUTION:Convolution DATA:Data
    DROPOUT:Dropout EUCLIDEAN_LOSS:EuclideanLoss FLATTEN:Flatten HDF5_DATA:HDF5Data
    HDF5_OUTPUT:HDF5Output IM2COL:Im2col IMAGE_DATA:ImageData INFOGAIN_LOSS:InfogainLoss
    INNER_PRODUCT:InnerProduct LRN:LRN MULTINOMIAL_LOGISTIC_LOSS:MultinomialLogisticLoss
    POOLING:Pooling RELU:ReLU SIGMOID:Sigmoid SOFTMAX:Softmax SOFTMAX_LOSS:SoftmaxWithLoss
    SPLIT:Split TANH:TanH WINDOW_DATA:WindowData ELTWISE:Eltwise POWER:Power
    SIGMOID_CROSS_ENTROPY_LOSS:SigmoidCrossEntropyLoss HINGE_LOSS:HingeLoss MEMORY_DATA:MemoryData
    ARGMAX:ArgMax THRESHOLD:Threshold DUMMY_DATA:DummyData SLICE:Slice MVN:MVN ABSVAL:AbsVal
    SILENCE:Silence CONTRASTIVE_LOSS:ContrastiveLoss EXP:Exp DECONVOLUTION:Deconvolution
"""
OLD_TYPES = [pair.split(":")[1] for pair in _OLD_TYPES.split()]
_ENUMS["OldType"] = re.sub(r":\w+", "", _OLD_TYPES)

_WINDOW = "pad_h:u32 pad_w:u32 kernel_h:u32 kernel_w:u32 stride_h:u32 stride_w:u32"
_FILLERS = "weight_filler:Filler bias_filler:Filler"
_AFFINE = "scale:f32=1 shift:f32"
_OLD_TRANSFORM = "scale:f32=1 mean_file:str crop_size:u32 mirror:bool"
_SOURCE = f"source:str batch_size:u32 {_OLD_TRANSFORM}"

# A layer holds each of these as `NAME_param`.
_SETTINGS = {
    "argmax": "out_max_val:bool top_k:u32=1 axis:i32",
    "batch_norm": "use_global_stats:bool moving_average_fraction:f32=0.999 eps:f32=1e-5",
    "bias": "axis:i32=1 num_axes:i32=1 filler:Filler",
    "clip": "min:f32 max:f32",
    "concat": "concat_dim:u32=1 axis:i32=1",
    "convolution": f"""num_output:u32 bias_term:bool=true pad:u32* kernel_size:u32* group:u32=1
        stride:u32* dilation:u32* axis:i32=1 force_nd_im2col:bool {_WINDOW} {_FILLERS}""",
    "crop": "axis:i32=2 offset:u32*",
    "data": _SOURCE,
    "dropout": "dropout_ratio:f32=0.5",
    "dummy_data": """data_filler:Filler* shape:Shape* num:u32* channels:u32* height:u32*
        width:u32*""",
    "eltwise": "operation:EltwiseOp=SUM coeff:f32* stable_prod_grad:bool=true",
    "elu": "alpha:f32=1",
    "embed": f"num_output:u32 input_dim:u32 bias_term:bool=true {_FILLERS}",
    "exp": f"base:f32=-1 {_AFFINE}",
    "flatten": "axis:i32=1 end_axis:i32=-1",
    "hdf5_data": "source:str batch_size:u32",
    "image_data": f"{_SOURCE} new_height:u32 new_width:u32 is_color:bool=true",
    "inner_product": f"num_output:u32 bias_term:bool=true axis:i32=1 transpose:bool {_FILLERS}",
    "input": "shape:Shape*",
    "log": f"base:f32=-1 {_AFFINE}",
    "lrn": "local_size:u32=5 alpha:f32=1 beta:f32=0.75 norm_region:NormRegion k:f32=1",
    "memory_data": "batch_size:u32 channels:u32 height:u32 width:u32",
    "mvn": "normalize_variance:bool=true across_channels:bool eps:f32=1e-9",
    "parameter": "shape:Shape",
    "pooling": f"""pool:PoolMethod kernel_size:u32 stride:u32=1 pad:u32 global_pooling:bool
        round_mode:RoundMode ceil_mode:bool=true {_WINDOW}""",
    "power": f"power:f32=1 {_AFFINE}",
    "prelu": "filler:Filler channel_shared:bool",
    "python": "module:str layer:str param_str:str share_in_parallel:bool",
    "recurrent": f"num_output:u32 debug_info:bool expose_hidden:bool {_FILLERS}",
    "reduction": "operation:ReductionOp=SUM axis:i32 coeff:f32=1",
    "relu": "negative_slope:f32",
    "reshape": "shape:Shape axis:i32 num_axes:i32=-1",
    "scale": "axis:i32=1 num_axes:i32=1 filler:Filler bias_term:bool bias_filler:Filler",
    "sigmoid": "",
    "slice": "slice_dim:u32=1 slice_point:u32* axis:i32=1",
    "softmax": "axis:i32=1",
    "spp": "pyramid_height:u32 pool:PoolMethod",
    "swish": "beta:f32=1",
    "tanh": "",
    "threshold": "threshold:f32",
    "tile": "axis:i32=1 tiles:i32",
    "transform": f"""{_OLD_TRANSFORM} mean_value:f32* force_color:bool force_gray:bool
        resize_param:Resize""",
    "window_data": _SOURCE,
    # The forks'.
    "bn": """slope_filler:Filler bias_filler:Filler momentum:f32=0.9 eps:f32=1e-5 frozen:bool
        scale_filler:Filler shift_filler:Filler bn_mode:BNMode""",
    "crop_center": "crop_size:u32*",
    "detection_output": """num_classes:u32 share_location:bool=true background_label_id:i32
        nms_param:Suppression code_type:BoxCode=CORNER keep_top_k:i32=-1
        variance_encoded_in_target:bool confidence_threshold:f32=-inf""",
    "interp": """height:i32 width:i32 zoom_factor:i32=1 shrink_factor:i32=1 pad_beg:i32
        pad_end:i32""",
    "norm": """across_spatial:bool=true scale_filler:Filler channel_shared:bool=true
        eps:f32=1e-10""",
    "permute": "order:u32*",
    "prior_box": """min_size:f32* max_size:f32* aspect_ratio:f32* variance:f32* flip:bool=true
        clip:bool img_size:u32 img_h:u32 img_w:u32 step:f32 step_h:f32 step_w:f32
        offset:f32=0.5""",
    "relu6": "",
    "shuffle_channel": "group:u32=1",
    "upsample": """scale:f32=2 scale_h:u32 scale_w:u32 upsample_h:u32 upsample_w:u32
        pad_out_h:bool pad_out_w:bool""",
}

_ANY_LAYER = """name:str bottom:str* top:str* loss_weight:f32* blobs:Blob* include:Rule*
    exclude:Rule* """ + " ".join(f"{name}_param:{name}" for name in _SETTINGS)
_BLOB_SHAPE = "num:i32@1 channels:i32@2 height:i32@3 width:i32@4 shape:Shape@7"

_MESSAGES = _SETTINGS | {
    "Net": """name:str input:str* input_dim:i32* input_shape:Shape* state:State layer:Layer*
        layers:OldLayer*""",
    "Layer": f"type:str param:Param* phase:Phase=TEST {_ANY_LAYER}",
    "OldLayer": f"type:OldType param:str* blob_share_mode:ShareMode* blobs_lr:f32* {_ANY_LAYER}",
    "State": "phase:Phase=TEST level:i32 stage:str*",
    "Rule": "phase:Phase min_level:i32 max_level:i32 stage:str* not_stage:str*",
    "Param": "name:str share_mode:ShareMode lr_mult:f32=1 decay_mult:f32=1",
    "Filler": """type:str=constant value:f32 min:f32 max:f32=1 mean:f32 std:f32=1 sparse:i32=-1
        variance_norm:Fan""",
    "Suppression": "nms_threshold:f32=0.3 top_k:i32=-1 eta:f32=1",
    "Resize": "resize_mode:ResizeMode=WARP height:u32 width:u32",
    "LabelMap": "item:Label*",
    "Label": "name:str label:i32 display_name:str",
    "Shape": "dim:i64*@1",
    "Blob": f"{_BLOB_SHAPE} data:f32*@5 diff:f32*@6 double_data:f64*@8 double_diff:f64*@9",
    # A weights file is read for names and blobs alone. Numbers stay bytes, for NumPy to adopt.
    "StoredNet": "layers:StoredOldLayer*@2 layer:StoredLayer*@100",
    "StoredLayer": "name:bytes@1 blobs:bytes*@7",
    "StoredOldLayer": "layer:StoredOldestLayer@1 name:bytes@4 blobs:bytes*@6",
    "StoredOldestLayer": "name:bytes@1 blobs:bytes*@50",
    "PackedBlob": f"{_BLOB_SHAPE} data:bytes*@5 diff:bytes*@6 double_data:bytes*@8",
}

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {
    "bool": _Field.TYPE_BOOL,
    "bytes": _Field.TYPE_BYTES,
    "f32": _Field.TYPE_FLOAT,
    "f64": _Field.TYPE_DOUBLE,
    "i32": _Field.TYPE_INT32,
    "i64": _Field.TYPE_INT64,
    "str": _Field.TYPE_STRING,
    "u32": _Field.TYPE_UINT32,
}


def _build_pool() -> descriptor_pool.DescriptorPool:
    file = descriptor_pb2.FileDescriptorProto(name="caffe.proto", package="caffe")
    for name, words in _ENUMS.items():
        # Each in a message of its own, as the values of sibling enums must not share names.
        enum = file.message_type.add(name=name).enum_type.add(name="Value")
        for number, word in enumerate(words.split()):
            if word != "-":
                enum.value.add(name=word, number=number)
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        found = re.findall(r"(\w+):(\w+)(\*?)(?:=(\S+))?(?:@(\d+))?", fields)
        for position, (key, kind, star, default, number) in enumerate(found, start=1):
            field = message.field.add(name=key, number=int(number or position))
            field.label = _Field.LABEL_REPEATED if star else _Field.LABEL_OPTIONAL
            if kind in _SCALARS:
                field.type = _SCALARS[kind]
            elif kind in _ENUMS:
                field.type, field.type_name = _Field.TYPE_ENUM, f".caffe.{kind}.Value"
            else:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".caffe.{kind}"
            if default:
                field.default_value = default
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _build_pool()


def new(name: str) -> Message:
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"caffe.{name}"))()


def choice(message: Message, field: str) -> str:
    """The name of an enum field's value."""
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    return str(values[getattr(message, field)].name)
