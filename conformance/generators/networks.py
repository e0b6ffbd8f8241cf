"""The pooling layers of well-known networks, at their true shapes with a batch of 1.

The generators run these, since kernels often have special paths for the shapes that users have.
"""

from typing import NamedTuple

from ...reference.arrays import Shape
from .family import Knobs


class Window(NamedTuple):
    """A sliding pool of a network.

    Without a kernel, the window is the whole plane. The stride defaults to the kernel.
    """

    network: str
    channels: int
    size: Shape
    kernel: int | Shape = ()
    stride: int | Shape = ()
    pad: int | Shape = 0
    ceil_mode: bool = False
    more_after: int = 0  # how much larger the pad after each axis is than the pad before it

    def knobs(self) -> Knobs:
        """Return the settings from which the generator of sliding pools builds this layer."""

        def per_axis(value: int | Shape) -> Shape:
            return value if isinstance(value, tuple) else (value,) * len(self.size)

        kernel = per_axis(self.kernel or self.size)
        pads = per_axis(self.pad)
        return {
            "channels": self.channels,
            "size": self.size,
            "kernel": kernel,
            "stride": per_axis(self.stride or kernel),
            "dilation": per_axis(1),
            "before": pads,
            "after": tuple(pad + self.more_after for pad in pads),
            "ceil_mode": self.ceil_mode,
            "auto_pad": None,
        }


WINDOWS = (
    # Classifiers
    Window("LeNet-5", 6, (28, 28), 2),
    Window("Caffe's CIFAR-10 net", 32, (32, 32), 3, 2, ceil_mode=True),
    Window("AlexNet", 96, (55, 55), 3, 2),
    Window("AlexNet", 256, (13, 13), 3, 2),
    Window("VGG-16", 64, (224, 224), 2),
    Window("VGG-16", 512, (14, 14), 2),
    Window("GoogLeNet", 480, (28, 28), 3, 2, ceil_mode=True),
    Window("GoogLeNet", 528, (14, 14), 5, 3),
    Window("GoogLeNet", 832, (7, 7), 3, 1, 1),
    Window("GoogLeNet", 1024, (7, 7), 7, 1),
    Window("Inception-v3", 288, (35, 35), 3, 2),
    Window("Inception-v3", 768, (17, 17), 5, 3),
    Window("Inception-v3", 2048, (8, 8)),
    Window("ResNet", 64, (112, 112), 3, 2, 1),
    Window("ResNet-18", 512, (7, 7)),
    Window("ResNet-50", 2048, (7, 7), 7, 1),
    Window("ResNet-D", 1024, (14, 14), 2, ceil_mode=True),
    Window("SqueezeNet", 256, (27, 27), 3, 2, ceil_mode=True),
    Window("SqueezeNet", 1000, (13, 13)),
    Window("DenseNet-121", 128, (56, 56), 2),
    Window("DenseNet-161", 2208, (7, 7)),
    Window("MobileNetV2", 1280, (7, 7)),
    Window("MobileNetV3", 72, (28, 28)),
    Window("EfficientNet-B0", 32, (112, 112)),
    Window("EfficientNet-B0", 672, (14, 14)),
    Window("ShuffleNetV2", 24, (112, 112), 3, 2, 1),
    Window("PoolFormer", 320, (14, 14), 3, 1, 1),
    # Detectors
    Window("YOLOv3-tiny", 16, (416, 416), 2),
    Window("YOLOv3-tiny", 512, (13, 13), 2, 1, more_after=1),
    Window("YOLOv4", 512, (13, 13), 9, 1, 4),
    Window("YOLOv4", 512, (13, 13), 13, 1, 6),
    Window("YOLOv5n", 128, (20, 20), 5, 1, 2),
    Window("SSD300", 256, (75, 75), 2, ceil_mode=True),
    Window("Faster R-CNN's pyramid", 256, (25, 38), 1, 2),
    # Segmentation
    Window("ENet", 3, (512, 512), 2),
    Window("SegNet", 512, (23, 30), 2, ceil_mode=True),
    Window("DeepLabv3", 320, (33, 33)),
    # Audio and text
    Window("DS-CNN", 64, (25, 5)),
    Window("VGGish", 256, (24, 16), 2),
    Window("M5", 128, (2000,), 4),
    Window("SincNet", 80, (2950,), 3),
    Window("x-vector", 1500, (300,)),
    Window("TextCNN", 100, (54,)),
    # Video
    Window("C3D", 512, (4, 14, 14), 2),
    Window("C3D", 512, (2, 7, 7), 2, 2, (0, 1, 1)),
    Window("I3D", 1024, (8, 7, 7), (2, 7, 7), 1),
    Window("R3D-18", 512, (2, 7, 7)),
    Window("X3D", 432, (13, 5, 5)),
)

# Each adaptive pool is given as its network, its channels, its input size and its output size.
ADAPTIVE = (
    ("AlexNet", 256, (6, 6), (6, 6)),
    ("VGG-16", 512, (7, 7), (7, 7)),
    ("SPP-net", 256, (13, 13), (6, 6)),
    ("SPP-net", 256, (13, 13), (3, 3)),
    ("SPP-net", 256, (13, 13), (2, 2)),
    ("UPerNet", 768, (16, 16), (6, 6)),
    ("UPerNet", 768, (16, 16), (3, 3)),
    ("PVTv2", 320, (14, 14), (7, 7)),
    ("CA-MobileNetV2", 192, (28, 28), (28, 1)),
)

# Each pool across channels is given as its network, channels, size, window, stride and pad.
ACROSS_CHANNELS = (
    ("AlexNet", 96, (55, 55), 5, 1, 2),
    ("AlexNet", 256, (27, 27), 5, 1, 2),
    ("GoogLeNet", 64, (56, 56), 5, 1, 2),
    ("Maxout", 192, (16, 16), 2, 2, 0),
    ("CBAM", 1024, (14, 14), 1024, 1, 0),
    ("CBAM", 2048, (7, 7), 2048, 1, 0),
)
