"""Adds PyTorch's times to those of the kernels' `timings` example, for the same work on the same values."""

import argparse
import json
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

REPEATS = 1000

# Such a function does the work once, and returns its outputs and then its gradients.
Form = Callable[[], Sequence[Tensor]]


def wave(shape: Sequence[int], frequency: float, height: float = 1.0) -> Tensor:
    indices = torch.arange(1, math.prod(shape) + 1, dtype=torch.float64)
    return (height * torch.sin(frequency * indices)).float().reshape(tuple(shape))


def variable(shape: Sequence[int], frequency: float, height: float = 1.0) -> Tensor:
    return wave(shape, frequency, height).requires_grad_()


def passes(variables: Sequence[Tensor], forward: Form) -> Form:
    """Returns a function that runs forward, and then backward from the outputs' sum to each variable."""

    def run() -> Sequence[Tensor]:
        outputs = forward()
        first = outputs[0].sum() if outputs[0].dim() else outputs[0]
        total = sum((output.sum() for output in outputs[1:]), first)
        return [*outputs, *torch.autograd.grad(total, variables)]

    return run


def episode_mask(skills: int, episodes: int) -> Tensor:
    return (torch.arange(skills)[:, None] <= torch.arange(episodes) % skills).float()


def linear(rows: int, width: int) -> Form:
    inputs = [variable([rows, width], 1.1), variable([width, width], 1.2, 0.1), variable([width], 1.3, 0.1)]
    return passes(inputs, lambda: [functional.linear(*inputs).tanh()])


def layer_norm_relu(rows: int, width: int) -> Form:
    inputs = [variable([rows, width], 1.1)]
    return passes(inputs, lambda: [functional.layer_norm(inputs[0], [width]).relu()])


def lstm(steps: int, batch: int, width: int) -> Form:
    inputs = wave([steps, batch, width], 1.1)
    layer = torch.nn.LSTM(width, width)
    *weights, second_bias = layer.parameters()
    with torch.no_grad():
        for weight, frequency in zip(weights, [1.2, 1.3, 1.4], strict=True):
            weight.copy_(wave(weight.shape, frequency, 0.1))
        second_bias.zero_()
    return passes(weights, lambda: [layer(inputs)[0]])


def gaussian(rows: int, width: int) -> Form:
    mean = variable([rows, width], 1.1)
    spread = variable([rows, width], 1.2)
    noise = wave([rows, width], 1.3)

    def forward() -> Sequence[Tensor]:
        variance = functional.softplus(spread) + 1e-12
        z = torch.addcmul(mean, variance.sqrt(), noise)
        log_variance = variance.log()
        misfit = (z.detach() - mean).square() / variance
        log_probability = -0.5 * (misfit + log_variance + math.log(math.tau)).sum(1)
        return [z, log_probability, 0.5 * (variance + mean.square() - 1.0 - log_variance).sum(1)]

    return passes([mean, spread], forward)


def divergence(rows: int, width: int) -> Form:
    mean = variable([rows, width], 1.1)
    spread = variable([rows, width], 1.2)
    other_mean = wave([rows, width], 1.3)
    other_spread = wave([rows, width], 1.4)

    def forward() -> Sequence[Tensor]:
        own = functional.softplus(spread) + 1e-12
        other = functional.softplus(other_spread) + 1e-12
        return [0.5 * ((own + (mean - other_mean).square()) / other + (other / own).log() - 1.0).sum(1)]

    return passes([mean, spread], forward)


def softmax(rows: int, width: int) -> Form:
    logits = variable([rows, width], 1.1)
    return passes(
        [logits],
        lambda: [
            logits.softmax(1),
            logits.log_softmax(1),
            functional.one_hot(logits.argmax(1), width).float(),
        ],
    )


def stop_head(rows: int) -> Form:
    logits = variable([rows, 2], 1.1)
    threshold = wave([rows], 1.2)

    def forward() -> Sequence[Tensor]:
        go_on, stop = logits.log_softmax(1).unbind(1)
        return [torch.where(threshold < stop.detach().exp(), stop, go_on)]

    return passes([logits], forward)


def reference_differences(segments: int, length: int, actions: int) -> Form:
    poses = wave([segments, length, actions], 1.1)
    start = wave([segments, actions], 1.2)
    order = torch.arange(actions).flip(0)
    bounds = torch.full([actions], 0.5)
    is_gripper = order == 0
    lower_bounds = -bounds

    def forward() -> Sequence[Tensor]:
        ordered = poses.index_select(2, order)
        reference = start
        changes = []
        for pose in ordered.unbind(1):
            changes.append((pose - reference).clamp(lower_bounds, bounds))
            reference = reference + changes[-1]
        return [torch.where(is_gripper, ordered, torch.stack(changes, 1))]

    return forward


def episode_losses(skills: int, episodes: int) -> Form:
    shape = [skills, episodes]
    mask = episode_mask(skills, episodes)
    terms = [variable(shape, frequency) for frequency in [1.1, 1.2, 1.3]]
    weights = torch.stack([-wave(shape, 1.4), -wave(shape, 1.5), mask])
    return passes(terms, lambda: [(torch.stack(terms) * (weights * mask)).sum(1)])


def mean_squared_error(rows: int, width: int) -> Form:
    prediction = variable([rows, width], 1.1)
    target = wave([rows, width], 1.2)
    return passes([prediction], lambda: [functional.mse_loss(prediction, target)])


def adam(weights: int) -> Form:
    parameter = variable([weights], 1.1, 0.01)
    parameter.grad = wave([weights], 1.2)
    optimiser = torch.optim.Adam([parameter], lr=0.01, fused=True)

    def step() -> Sequence[Tensor]:
        torch.nn.utils.clip_grad_norm_(parameter, 1.0)
        optimiser.step()
        return [parameter]

    return step


OPERATIONS: list[Callable[..., Form]] = [
    linear,
    layer_norm_relu,
    lstm,
    gaussian,
    divergence,
    softmax,
    stop_head,
    reference_differences,
    episode_losses,
    mean_squared_error,
    adam,
]


def check_same_work(operation: str, form: Form, expected: Sequence[float]) -> None:
    found = [result.detach().double().abs().sum().item() for result in form()]
    if not all(math.isclose(*pair, rel_tol=1e-4) for pair in zip(found, expected, strict=True)):
        raise SystemExit(f"PyTorch's {operation} gives {found}, but the fused one gives {expected}")


def fastest_us(form: Form, device: torch.device) -> float:
    is_cuda = device.type == "cuda"
    fastest = math.inf
    for _ in range(REPEATS):
        start = time.perf_counter()
        form()
        if is_cuda:
            torch.cuda.synchronize(device)
        fastest = min(fastest, time.perf_counter() - start)
    return fastest * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", type=torch.device, help="cpu or cuda:N")
    parser.add_argument("results", type=Path, help="the JSON file that `timings` wrote")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    # cuDNN's LSTM would otherwise round to TF32, which candle does not.
    torch.backends.cudnn.allow_tf32 = False
    builders = {build.__name__: build for build in OPERATIONS}

    print(f"| operation | sizes | fused, µs | unfused candle, µs | PyTorch {torch.__version__}, µs |")
    print("| --- | --- | ---: | ---: | ---: |")
    for row in json.loads(arguments.results.read_text()):
        operation = row["operation"]
        sizes = ", ".join(f"{name} {n}" for name, n in row["sizes"].items())
        # The default device is set only while building, because it slows every PyTorch call.
        with arguments.device:
            form = builders[operation](**row["sizes"])
        check_same_work(operation, form, row["fingerprint"])
        times = [row["fused_us"], row["plain_us"], fastest_us(form, arguments.device)]
        print(f"| {operation} | {sizes} | {' | '.join(f'{us:.1f}' for us in times)} |")


if __name__ == "__main__":
    main()
