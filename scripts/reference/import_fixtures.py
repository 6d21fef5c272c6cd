"""Saves small PyTorch decoders as users do, with their outputs, for the tests of `skills import`.

Usage: python scripts/reference/import_fixtures.py
"""

from collections import OrderedDict
from pathlib import Path
from typing import TypeVar

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

OUT = Path(__file__).resolve().parents[2] / "tests/fixtures/pytorch"
LATENT = 4
WIDTH = 6
LENGTH = 5
COLUMNS = 3
Module = TypeVar("Module", bound=nn.Module)
ACTIVATIONS: dict[str, nn.Module] = {
    "tanh": nn.Tanh(),
    "relu": nn.ReLU(),
    "leaky_relu": nn.LeakyReLU(),
    "elu": nn.ELU(),
    "gelu": nn.GELU(),
    "silu": nn.SiLU(),
}


class Recurrent(nn.Module):
    def __init__(self, lstm: nn.Module, columns: int = COLUMNS) -> None:
        super().__init__()
        self.lstm = lstm
        self.output = nn.Linear(WIDTH, columns)

    def forward(self, z: Tensor, every_step: bool = False) -> Tensor:
        """Maps [batch, latent] to [batch, length, columns]."""
        inputs = torch.stack([z] + [z if every_step else torch.zeros_like(z)] * (LENGTH - 1))
        if isinstance(self.lstm, nn.LSTMCell):
            states = [self.lstm(inputs[0])]
            for step in inputs[1:]:
                states.append(self.lstm(step, states[-1]))
            return self.output(torch.stack([hidden for hidden, _ in states], 1))
        return self.output(self.lstm(inputs)[0]).transpose(0, 1)


def lively(module: Module) -> Module:
    """With PyTorch's small first weights, a deep decoder hardly depends on z."""
    for weight in module.parameters():
        weight.data *= 2.5
    return module


def mlp(hidden: list[int], names: list[str] | None = None, bias: bool = True) -> nn.Sequential:
    sizes = [LATENT, *hidden, LENGTH * COLUMNS]
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for index in range(len(sizes) - 1):
        name = names[index] if names else str(2 * index)
        layers[name] = nn.Linear(sizes[index], sizes[index + 1], bias=bias)
        layers[str(2 * index + 1)] = nn.ReLU() if index < len(hidden) else nn.Unflatten(1, (LENGTH, COLUMNS))
    return lively(nn.Sequential(layers))


def save_lstms(z: Tensor) -> dict[str, Tensor]:
    published = lively(Recurrent(nn.LSTM(LATENT, WIDTH, num_layers=4), columns=16))
    torch.save(published.state_dict(), OUT / "published.pth")
    cell = lively(Recurrent(nn.LSTMCell(LATENT, WIDTH, bias=False)))
    save_file(cell.state_dict(), OUT / "cell.safetensors")

    # The weights are views into one storage, as cuDNN leaves them, and are transposed too.
    shared = lively(Recurrent(nn.LSTM(LATENT, WIDTH, num_layers=2)))
    weights = shared.state_dict()
    flat = torch.cat([weight.t().flatten() for weight in weights.values()])
    pieces = flat.split([weight.numel() for weight in weights.values()])
    views = {
        name: piece.view(weights[name].t().shape).t() for name, piece in zip(weights, pieces, strict=True)
    }
    torch.save(views, OUT / "shared_storage.pth")
    return {
        "published": published(z),
        "published_every": published(z, True),
        "cell": cell(z, True),
        "shared_storage": shared(z),
    }


def save_mlps(z: Tensor) -> dict[str, Tensor]:
    # Its layers are numbered past 9, where the order of text is not that of numbers.
    deep = mlp([WIDTH] * 6)
    outputs = {}
    save_file(deep.state_dict(), OUT / "deep.safetensors")
    for name, activation in ACTIVATIONS.items():
        for index in range(1, len(deep) - 1, 2):
            deep[index] = activation
        outputs[name] = deep(z)
    for name in ["float16", "bfloat16", "float64"]:
        decoder = mlp([WIDTH]).to(getattr(torch, name))
        torch.save(decoder.state_dict(), OUT / f"{name}.pth")
        outputs[name] = decoder.float()(z)
    for name, decoder in {
        "named": mlp([7, WIDTH], ["input_layer", "hidden_layer", "head"], bias=False),
        "square": mlp([LATENT, LATENT], ["into", "middle", "last"]),
    }.items():
        torch.save(dict(decoder.named_parameters()), OUT / f"{name}.pth")
        outputs[name] = decoder(z)
    return outputs


def save_checkpoint(z: Tensor) -> Tensor:
    """Saves a whole autoencoder in training, with its running average and its optimiser."""
    model, average = (
        nn.ModuleDict({"encoder": nn.Linear(LENGTH * COLUMNS, LATENT), "decoder": mlp([WIDTH])}) for _ in "ab"
    )
    mean = torch.randn(COLUMNS)
    std = torch.rand(COLUMNS) + 0.5
    average.register_buffer("mean", mean)
    average.register_buffer("std", std)
    optimiser = torch.optim.Adam(model["decoder"].parameters())
    with torch.enable_grad():
        model["decoder"](z).sum().backward()
    optimiser.step()
    nets = {"model": model.state_dict(), "ema": average.state_dict()}
    torch.save({"epoch": 3, "nets": nets, "optimiser": optimiser.state_dict()}, OUT / "checkpoint.pth")
    return mean + std * average["decoder"](z)


def save_refused() -> None:
    torch.save(mlp([2]).state_dict(), OUT / "old.pth", _use_new_zipfile_serialization=False)
    torch.save(mlp([2]), OUT / "module.pth")
    diverged = Recurrent(nn.LSTM(1, WIDTH))
    two_heads = Recurrent(nn.LSTM(1, WIDTH))
    diverged.output.bias[1] = torch.nan
    two_heads.add_module("stop", nn.Linear(WIDTH, 2))
    modules = {
        "bidirectional": Recurrent(nn.LSTM(1, 2, bidirectional=True)),
        "projected": Recurrent(nn.LSTM(1, 2, proj_size=1)),
        "gru": Recurrent(nn.GRU(1, 2)),
        "layer_norm": nn.Sequential(nn.Linear(1, 2), nn.LayerNorm(2)),
        "batch_norm": nn.Sequential(nn.Linear(1, 2), nn.BatchNorm1d(2)),
        "nan": diverged,
        "two_heads": two_heads,
    }
    torch.save({name: module.state_dict() for name, module in modules.items()}, OUT / "refused.pth")


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    OUT.mkdir(exist_ok=True)
    z = torch.randn(3, LATENT)
    outputs = {"z": z, **save_lstms(z), **save_mlps(z), "checkpoint": save_checkpoint(z)}
    save_file({name: tensor.contiguous() for name, tensor in outputs.items()}, OUT / "outputs.safetensors")
    save_refused()


if __name__ == "__main__":
    main()
