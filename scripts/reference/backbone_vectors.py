"""Prints torchvision's numbers for the test in skills/src/vision/backbone.rs."""

import torch
import torchvision


def waves(name: str, shape: torch.Size) -> torch.Tensor:
    steps = torch.arange(shape.numel(), dtype=torch.float64)
    values = torch.sin(len(name) + steps * steps * 0.37).reshape(shape).float()
    if len(shape) == 4:
        return values / shape[1:].numel() ** 0.5
    return 1 + 0.5 * values if name.endswith(("weight", "var")) else 0.3 * values


network = torchvision.models.resnet.ResNet(torchvision.models.resnet.BasicBlock, [1] * 4).eval()
network.load_state_dict({name: waves(name, old.shape) for name, old in network.state_dict().items()})
pixels = 0.5 + waves("pixels", torch.Size([19, 26, 3])).permute(2, 0, 1)[None]
normalised = torchvision.transforms.functional.normalize(pixels, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
stages = network.conv1, network.bn1, network.relu, network.maxpool, network.layer1, network.layer2
maps = torch.nn.Sequential(*stages)(normalised)
print([round(value, 4) for value in maps.mean(1).flatten().tolist()])
