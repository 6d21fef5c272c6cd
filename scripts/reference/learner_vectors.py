"""Computes the losses of the learners with PyTorch's own distributions, for their tests.

Usage: python scripts/reference/learner_vectors.py
"""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.distributions import Categorical, Distribution, Independent, Normal, kl_divergence
from torch.nn.functional import huber_loss, mse_loss, one_hot, softplus

OUT = Path(__file__).resolve().parents[2] / "downstream/src/learners/pytorch.safetensors"
ROWS = 24
LATENT = 5
EXPLORATION = 0.7
CLIP = 0.2
KL_WEIGHT = 0.3
STOP_ENTROPY = 0.1
ALPHA = 0.25
EXPECTILE = 0.8
BETA = 3.0
ADVANTAGE_SCALE = 0.4


def gaussian(mean: Tensor, spread: Tensor, factor: float) -> Distribution:
    return Independent(Normal(mean, factor * softplus(spread).sqrt()), 1)


def with_gradients(name: str, loss: Tensor, inputs: list[Tensor]) -> dict[str, Tensor]:
    gradients = torch.autograd.grad(loss, inputs, retain_graph=True)
    return {name: torch.cat([loss[None], *(gradient.flatten() for gradient in gradients)])}


def main() -> None:
    torch.manual_seed(0)
    wide = ["mean", "spread", "prior_mean", "prior_spread", "noise", "labels", "first_slope", "second_slope"]
    given = {name: torch.randn(ROWS, LATENT) for name in wide}
    given |= {name: torch.randn(ROWS) for name in ["advantages", "rewards", "later", "first_q", "second_q"]}
    given |= {"logits": torch.randn(ROWS, 2), "discounts": torch.rand(ROWS) * (torch.rand(ROWS) > 0.3)}
    mean, spread, logits, *qs = (
        given[name].requires_grad_() for name in ["mean", "spread", "logits", "first_q", "second_q"]
    )
    policy = gaussian(mean, spread, EXPLORATION)
    stop = Categorical(logits=logits)
    kl = kl_divergence(policy, gaussian(given["prior_mean"], given["prior_spread"], 1.0))
    z = mean + policy.stddev * given["noise"]
    stops = stop.sample()
    used = torch.rand(ROWS) > 0.2

    # The old probabilities put ratios on both sides of the clip.
    log_probability = policy.log_prob(z.detach()) + stop.log_prob(stops)
    old = log_probability.detach() + 0.3 * torch.randn(ROWS)
    ratio = (log_probability - old).exp()
    gain = torch.min(ratio * given["advantages"], ratio.clamp(1 - CLIP, 1 + CLIP) * given["advantages"])
    ppo = (KL_WEIGHT * kl - gain - STOP_ENTROPY * stop.entropy())[used].mean()

    # The critics are linear in z.
    first, second = ((z * given[name]).sum(1) for name in ["first_slope", "second_slope"])
    sac_policy = (ALPHA * kl - torch.min(first, second)).mean()
    targets = given["rewards"] + given["discounts"] * given["later"]
    sac_critics = mse_loss(qs[0], targets) + mse_loss(qs[1], targets)

    cloning = kl_divergence(Independent(Normal(given["labels"], EXPLORATION), 1), policy)

    advantages = qs[0].detach() - qs[1]
    iql_value = ((EXPECTILE - (advantages < 0).float()).abs() * advantages**2).mean()
    iql_policy = ((BETA * advantages.detach()).exp().clamp(max=100) * cloning).mean()

    # The means serve as logits.
    codes = torch.randint(LATENT, (ROWS,))
    duelling = qs[0][:, None] + ADVANTAGE_SCALE * (mean - mean.max(1, keepdim=True).values)
    dqn = huber_loss(duelling.gather(1, codes[:, None])[:, 0], given["later"])
    choice = Categorical(logits=mean / EXPLORATION)
    to_prior = kl_divergence(choice, Categorical(logits=given["prior_mean"]))
    categorical = to_prior.mean() - choice.log_prob(codes)[used].mean()

    given |= {"z": z, "stops": 2.0 - 3.0 * stops, "old": old, "shares": used / used.sum()}
    given |= with_gradients("ppo", ppo, [mean, spread, logits])
    given |= with_gradients("sac_policy", sac_policy, [mean, spread])
    given |= with_gradients("sac_critics", sac_critics, qs)
    given |= with_gradients("cloning", cloning[used].mean(), [mean, spread])
    given |= with_gradients("iql_value", iql_value, qs[1:])
    given |= with_gradients("iql_policy", iql_policy / 100, [mean, spread])
    given |= with_gradients("dqn", dqn, [mean, qs[0]]) | {"codes": one_hot(codes, LATENT).float()}
    given |= with_gradients("categorical", categorical, [mean])
    save_file({name: tensor.detach().contiguous() for name, tensor in given.items()}, OUT)


if __name__ == "__main__":
    main()
