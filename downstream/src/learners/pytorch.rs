//! Losses and their gradients against `pytorch.safetensors`, which
//! `scripts/reference/learner_vectors.py` makes.

use std::collections::HashMap;

use candle_core::{Device, Tensor, Var};
use zpolicy_kernels::fused::Gaussian;
use zpolicy_kernels::{Distribution, to_host};

use super::{LearnerConfig, cloning, dqn, iql, ppo, sac};
use crate::batches::TransitionBatch;
use crate::policy::{Heads, Inputs};
use crate::update::{KlTarget, TwinQ};

/// Asserts agreement to 1e-5, which is relative for numbers above 1.
pub fn assert_close(name: &str, found: &[f32], expected: &[f32]) {
    assert_eq!(found.len(), expected.len(), "{name}");
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= 1e-5 * expected.abs().max(1.0),
            "{name}[{index}] is {found}, not {expected}"
        );
    }
}

struct Vectors(HashMap<String, Tensor>);

impl Vectors {
    fn new() -> Self {
        let file = candle_core::safetensors::load_buffer(include_bytes!("pytorch.safetensors"), &Device::Cpu);
        Self(
            file.unwrap()
                .into_iter()
                .map(|(name, values)| (name, Var::from_tensor(&values).unwrap().into_inner()))
                .collect(),
        )
    }

    fn get(&self, name: &str) -> Tensor {
        self.0[name].clone()
    }

    fn policy(&self) -> Distribution {
        Distribution::Gaussian(Gaussian {
            mean: self.get("mean"),
            spread: self.get("spread"),
            scale: 0.7 * 0.7,
        })
    }

    fn prior(&self) -> Distribution {
        Distribution::Gaussian(Gaussian {
            mean: self.get("prior_mean"),
            spread: self.get("prior_spread"),
            scale: 1.0,
        })
    }

    fn check(&self, name: &str, loss: &Tensor, inputs: &[&str]) {
        let found = loss.backward().unwrap();
        let gradients = inputs.iter().flat_map(|input| to_host(found.get(&self.0[*input]).unwrap()).unwrap());
        let all: Vec<_> = to_host(loss).unwrap().into_iter().chain(gradients).collect();
        assert_close(name, &all, &to_host(&self.0[name]).unwrap());
    }
}

#[test]
fn ppo_matches_pytorch_with_the_stop_in_its_ratio_and_padding_masked() {
    let given = Vectors::new();
    let config =
        LearnerConfig { stop_entropy: 0.1, kl_weight: 0.3, kl_target: KlTarget::Prior, ..Default::default() };
    let minibatch = ppo::Minibatch {
        z: given.get("z"),
        stops: Some(given.get("stops")),
        old_log_probability: given.get("old"),
        advantages: given.get("advantages"),
        shares: given.get("shares"),
    };
    let heads = Heads { z: given.policy(), stop_logits: given.get("logits") };
    let inputs = Inputs {
        features: given.get("noise"),
        for_critic: given.get("noise"),
        prior: Some(given.prior()),
        belief: None,
    };
    let losses = ppo::losses(0.2, &config.schedule(Default::default()), &heads, &inputs, &minibatch).unwrap();
    given.check("ppo", &losses.total, &["mean", "spread", "logits"]);
}

#[test]
fn sac_matches_pytorch_in_both_of_its_losses() {
    let given = Vectors::new();
    let z = given.policy().sample(&given.get("noise")).unwrap().z;
    let values = ["first_slope", "second_slope"].map(|name| (&z * given.get(name)).unwrap().sum(1).unwrap());
    let soft = sac::soft_value(
        &values,
        &given.policy().divergence_from(&given.prior()).unwrap(),
        &zpolicy_kernels::Scalar::Host(0.25),
    )
    .unwrap();
    given.check("sac_policy", &soft.mean_all().unwrap().neg().unwrap(), &["mean", "spread"]);

    let critics = ["first_q", "second_q"];
    let [rewards, discounts, later] = ["rewards", "discounts", "later"].map(|name| given.get(name));
    let inputs =
        || Inputs { features: given.get("noise"), for_critic: given.get("noise"), prior: None, belief: None };
    let batch = TransitionBatch {
        now: inputs(),
        next: inputs(),
        for_policy: None,
        z,
        rewards,
        discounts,
        if_stopped: Vec::new(),
    };
    let loss = TwinQ::loss(&critics.map(|name| given.get(name)), &batch.targets(&later).unwrap()).unwrap();
    given.check("sac_critics", &loss, &critics);
}

#[test]
fn cloning_matches_pytorch() {
    let given = Vectors::new();
    let loss = cloning::loss(&given.policy(), &given.get("labels"), &given.get("shares")).unwrap();
    given.check("cloning", &loss, &["mean", "spread"]);
}

#[test]
fn iql_matches_pytorch_in_its_value_and_policy_losses() {
    let given = Vectors::new();
    let advantages = (given.get("first_q").detach() - given.get("second_q")).unwrap();
    given.check("iql_value", &iql::value_loss(&advantages, 0.8).unwrap(), &["second_q"]);
    let loss = iql::policy_loss(&given.policy(), &given.get("labels"), &advantages, 3.0).unwrap();
    given.check("iql_policy", &(loss / 100.0).unwrap(), &["mean", "spread"]);
}

#[test]
fn dqn_and_the_categorical_distribution_match_pytorch() {
    let given = Vectors::new();
    let logits = given.get("mean");
    let codes = given.get("codes").detach();
    let q = dqn::q_value(&given.get("first_q").unsqueeze(1).unwrap(), &logits, &codes, 0.4).unwrap();
    given.check("dqn", &dqn::huber_loss(&(q - given.get("later")).unwrap()).unwrap(), &["mean", "first_q"]);

    let policy = Distribution::Categorical(logits).widened(0.7).unwrap();
    let kl = policy.divergence_from(&Distribution::Categorical(given.get("prior_mean"))).unwrap();
    let loss = cloning::loss(&policy, &codes, &given.get("shares")).unwrap() + kl.mean_all().unwrap();
    given.check("categorical", &loss.unwrap(), &["mean"]);
}
