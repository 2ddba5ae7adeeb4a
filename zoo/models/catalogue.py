"""The built-in models, under the names that recipes and weights files give them."""

from pkgutil import resolve_name

from zoo.engine import nn
from zoo.errors import ZooError, did_you_mean

# Module and class by name, so that a command imports only the family that it uses.
MODELS = {
    "alexnet": "alexnet:AlexNet",
    "densenet": "densenet:DenseNet",
    "googlenet": "googlenet:GoogLeNet",
    "inception-v3": "inception:InceptionV3",
    "inception-v4": "inception:InceptionV4",
    "mobilenetv2": "mobilenet:MobileNetV2",
    "preact-resnet": "resnet:PreActResNet",
    "resnet": "resnet:ResNet",
    "shufflenetv2": "shufflenet:ShuffleNetV2",
    "squeezenet": "squeezenet:SqueezeNet",
    "vgg": "vgg:VGG",
    "xception": "xception:Xception",
    "cifar-resnet": "resnet:CifarResNet",
    "cifar-vgg": "vgg:CifarVGG",
    "cifar-alexnet": "cifar_alexnet:CifarAlexNet",
    "cifar-fast": "cifar_fast:CifarFast",
    "autoencoder": "autoencoder:Autoencoder",
    "char-rnn": "char_rnn:CharRNN",
    "cnn": "cnn:CNN",
    "gan": "gan:GAN",
    "mlp": "mlp:MLP",
    "rbm": "rbm:RBM",
    "text-lstm": "text_lstm:TextLSTM",
}


def model_class(name: str) -> type[nn.Module]:
    if name.lower() not in MODELS:
        raise ZooError(
            f"There is no model called '{name}'. {did_you_mean(name, MODELS)} "
            "Name your own as file.py:Class."
        )
    found: type[nn.Module] = resolve_name(f"zoo.models.{MODELS[name.lower()]}")
    return found
