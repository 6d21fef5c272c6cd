"""Computes the losses and outputs of the flow and vq decoders in PyTorch, for their tests.

Usage: python scripts/reference/decoder_vectors.py
"""

import math
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import layer_norm, mse_loss, normalize, one_hot, relu

OUT = Path(__file__).resolve().parents[2] / "skills/src/decoders/pytorch.safetensors"
ROWS = 12
LENGTH = 6
COLUMNS = 2
CONTEXT = 3
WIDTH = 16
COSINES = 2
EULER_STEPS = 8
MIN_DEVIATION = 1e-3
CODES = 32
CODE_SIZE = 8
TEMPERATURE = 0.05
KL_WEIGHT = 0.3


class Weights(dict[str, Tensor]):
    """Makes each weight when it is first used."""

    def tensor(self, name: str, *shape: int) -> Tensor:
        return self.setdefault(name, nn.Parameter(torch.randn(shape) / math.sqrt(3 * shape[-1])))

    def linear(self, name: str, inputs: Tensor, outputs: int) -> Tensor:
        weight = self.tensor(f"{name}.weight", outputs, inputs.shape[1])
        return inputs @ weight.T + self.tensor(f"{name}.bias", outputs)

    def mlp(self, name: str, values: Tensor) -> Tensor:
        return relu(self.linear(f"{name}.1", relu(self.linear(f"{name}.0", values, WIDTH)), WIDTH))

    def with_loss(self, loss: Tensor) -> dict[str, Tensor]:
        gradients = torch.autograd.grad(loss, [self[name] for name in sorted(self)])
        results = {"loss": loss, "gradient": torch.cat([gradient.flatten() for gradient in gradients])}
        return results | {f"weights.{name}": weight for name, weight in self.items()}


def flow(poses: Tensor, context: Tensor, start: Tensor) -> dict[str, Tensor]:
    weights = Weights()
    latent = COSINES * COLUMNS

    def velocity(x: Tensor, time: Tensor) -> Tensor:
        waves = [wave(rate * math.pi * time) for rate in (1, 2, 4) for wave in (torch.sin, torch.cos)]
        hidden = weights.linear("decoder.input", torch.cat([x, context, *waves, time], 1), WIDTH)
        for block in range(2):
            hidden = hidden + weights.linear(
                f"decoder.blocks.{block}", relu(layer_norm(hidden, [WIDTH])), WIDTH
            )
        return weights.linear("decoder.output", relu(layer_norm(hidden, [WIDTH])), latent)

    cosines = torch.cos(math.pi / LENGTH * torch.outer(torch.arange(LENGTH) + 0.5, torch.arange(COSINES)))
    basis = torch.kron(normalize(cosines, dim=0), torch.eye(COLUMNS))
    guess = start + weights.linear("decoder.guess", context, LENGTH * COLUMNS)
    log_deviation = weights.tensor("decoder.log_deviation", 1, latent)
    deviation = log_deviation.detach().exp() + MIN_DEVIATION
    parts = (poses - guess.detach()) @ basis
    noise = torch.randn(ROWS, latent)
    times = torch.rand(ROWS, 1)
    data = parts / deviation
    seen = (parts.square().mean(0, keepdim=True).sqrt() + MIN_DEVIATION).log()
    loss = mse_loss(velocity(torch.lerp(noise, data, times), times), data - noise)
    loss = loss + mse_loss(guess, poses) + mse_loss(log_deviation, seen)

    x = noise
    for step in range(EULER_STEPS):
        x = x + velocity(x, torch.full((ROWS, 1), step / EULER_STEPS)) / EULER_STEPS
    return weights.with_loss(loss) | {
        "noise": noise,
        "times": times,
        "decoded": guess + x * deviation @ basis.T,
    }


def vq(poses: Tensor, context: Tensor, start: Tensor) -> dict[str, Tensor]:
    weights = Weights()
    features = weights.mlp("encoder.trunk", torch.cat([poses - start, context, torch.ones(ROWS, LENGTH)], 1))
    directions = normalize(weights.linear("encoder.embedding", features, CODE_SIZE))
    codebook = normalize(weights.tensor("codebook", CODES, CODE_SIZE))
    logits = directions @ codebook.T / TEMPERATURE
    encoding, nearest = (math.sqrt(CODE_SIZE) * rows for rows in (directions, codebook[logits.argmax(1)]))
    features = weights.mlp("decoder.trunk", torch.cat([encoding + (nearest - encoding).detach(), context], 1))
    decoded = start + weights.linear("decoder.output", features, LENGTH * COLUMNS)
    usage = logits.softmax(1).mean(0)
    others = mse_loss(nearest, encoding.detach()) + 0.25 * mse_loss(encoding, nearest.detach())
    loss = mse_loss(decoded, poses) + KL_WEIGHT * (others + torch.xlogy(usage, CODES * usage).sum())
    return weights.with_loss(loss) | {"codes": one_hot(logits.argmax(1), CODES).float(), "decoded": decoded}


def main() -> None:
    torch.manual_seed(0)
    poses = torch.randn(ROWS, LENGTH * COLUMNS)
    context = torch.randn(ROWS, CONTEXT)
    saved = {}
    for decoder in (flow, vq):
        own = decoder(poses, context, context[:, :COLUMNS].repeat(1, LENGTH))
        for name, tensor in (own | {"poses": poses, "context": context}).items():
            saved[f"{decoder.__name__}.{name}"] = tensor.detach().clone().contiguous()
    save_file(saved, OUT)


if __name__ == "__main__":
    main()
