"""Modules, layers and losses, under PyTorch's names."""

# fmt: off
# isort: off
from zoo.engine.nn import functional, init, utils
from zoo.engine.nn.containers import ModuleList, Sequential
from zoo.engine.nn.convolutions import (
    Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d,
)
from zoo.engine.nn.layers import BatchNorm1d, BatchNorm2d, BatchNorm3d, Embedding, Linear, PReLU
from zoo.engine.nn.losses import (
    BCELoss, BCEWithLogitsLoss, CrossEntropyLoss, L1Loss, MSELoss, NLLLoss,
)
from zoo.engine.nn.module import Module
from zoo.engine.nn.normalization import (
    GroupNorm, InstanceNorm1d, InstanceNorm2d, InstanceNorm3d, LayerNorm, RMSNorm,
)
from zoo.engine.nn.parameter import Parameter
from zoo.engine.nn.pooling import (
    AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveAvgPool3d, AdaptiveMaxPool1d, AdaptiveMaxPool2d,
    AdaptiveMaxPool3d, AvgPool1d, AvgPool2d, AvgPool3d, MaxPool1d, MaxPool2d, MaxPool3d,
)
from zoo.engine.nn.recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNCell
from zoo.engine.nn.stateless import (
    CELU, ELU, GELU, SELU, ChannelShuffle, Dropout, Dropout2d, Flatten, Hardsigmoid, Hardswish,
    Hardtanh, Identity, LeakyReLU, LocalResponseNorm, LogSigmoid, LogSoftmax, Mish, PixelShuffle,
    ReLU, ReLU6, Sigmoid, SiLU, Softmax, Softplus, Softsign, Tanh, Upsample,
)

__all__ = [
    "CELU", "ELU", "GELU", "GRU", "LSTM", "RNN", "SELU", "AdaptiveAvgPool1d", "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d", "AdaptiveMaxPool3d", "AvgPool1d",
    "AvgPool2d", "AvgPool3d", "BCELoss", "BCEWithLogitsLoss", "BatchNorm1d", "BatchNorm2d",
    "BatchNorm3d", "ChannelShuffle", "Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d",
    "ConvTranspose2d", "ConvTranspose3d", "CrossEntropyLoss", "Dropout", "Dropout2d", "Embedding",
    "Flatten", "GRUCell", "GroupNorm", "Hardsigmoid", "Hardswish", "Hardtanh", "Identity",
    "InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d", "L1Loss", "LSTMCell", "LayerNorm",
    "LeakyReLU", "Linear", "LocalResponseNorm", "LogSigmoid", "LogSoftmax", "MSELoss", "MaxPool1d",
    "MaxPool2d", "MaxPool3d", "Mish", "Module", "ModuleList", "NLLLoss", "PReLU", "Parameter",
    "PixelShuffle", "RMSNorm", "RNNCell", "ReLU", "ReLU6", "Sequential", "SiLU", "Sigmoid",
    "Softmax", "Softplus", "Softsign", "Tanh", "Upsample", "functional", "init", "utils",
]
