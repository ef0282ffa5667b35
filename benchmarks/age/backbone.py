"""An ImageNet ResNet from timm."""

import torch
from torch import Tensor, nn

from benchmarks.common.encoders import TINY
from benchmarks.core import extras

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class ImageEncoder(nn.Module):
    """Maps uint8 images (B, height, width, 3) to pooled features; mirrors half in training."""

    def __init__(self, name: str) -> None:
        super().__init__()
        timm = extras.load("vision")
        if name == TINY:
            sizes = {"layers": (1, 1, 1, 1), "channels": (8, 8, 16, 16)}
            self.resnet = timm.create_model("resnet18", num_classes=0, **sizes)
        else:
            self.resnet = timm.create_model(name, pretrained=True, num_classes=0)
        self.resnet.to(memory_format=torch.channels_last)
        self.width: int = self.resnet.num_features

    def forward(self, pixels: Tensor) -> Tensor:
        images = pixels.float() / 255
        images = (images - images.new_tensor(_IMAGENET_MEAN)) / images.new_tensor(_IMAGENET_STD)
        if self.training:
            mirrored = torch.rand(len(images), 1, 1, 1, device=images.device) < 0.5
            images = torch.where(mirrored, images.flip(2), images)
        return self.resnet(images.permute(0, 3, 1, 2))
