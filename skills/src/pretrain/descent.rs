//! The one loop of pretraining, which can be stopped after any step and continued bit for bit.

use std::f64::consts::PI;

use anyhow::{Context, Result};
use candle_core::Tensor;
use zpolicy_kernels::{Adam, AdamStep, Parameters, State, Stateful, end_step, keep_threads_awake};

/// A GPU skips a step whose gradient is not finite, and is asked only this often whether it has.
const STEPS_BETWEEN_CHECKS: usize = 200;

/// One network's part of pretraining.
pub struct Stage {
    pub name: &'static str,
    /// A hash of the data that it learns from.
    pub data: String,
    pub steps: usize,
    pub learning_rate: f64,
}

/// Hears how pretraining goes, and may keep its progress. `()` does neither.
pub trait Supervisor {
    /// Returns any state that was kept of this stage.
    fn begin(&mut self, _: &Stage) -> Option<State> {
        None
    }

    /// `state` gives what continues the stage after `done` steps. An error stops it.
    fn after_step(&mut self, _: &Stage, _done: usize, _state: &dyn Fn() -> Result<State>) -> Result<()> {
        Ok(())
    }

    fn warn(&mut self, _: &str) {}
}

impl Supervisor for () {}

/// Adam, with a learning rate that falls to zero along half a cosine. `sampler` is all else that `loss` changes.
pub fn descend<S: Stateful>(
    stage: &Stage,
    parameters: &Parameters,
    sampler: &mut S,
    supervisor: &mut dyn Supervisor,
    mut loss: impl FnMut(usize, &mut S) -> Result<Tensor>,
) -> Result<()> {
    let mut adam = Adam::new(parameters)?;
    let mut first = 0.0;
    if let Some(kept) = supervisor.begin(stage) {
        parameters.load(&kept.part("weights"))?;
        adam.load_from("adam", &kept)?;
        sampler.load_from("sampler", &kept)?;
        first.load_from("done", &kept)?;
    }
    for step in first as usize..stage.steps {
        keep_threads_awake();
        let learning_rate = stage.learning_rate * 0.5 * (1.0 + (PI * step as f64 / stage.steps as f64).cos());
        let loss = loss(step, sampler)?;
        if step == 0 {
            warn_of_unreached(parameters, &loss, supervisor)?;
        }
        let settings = AdamStep { learning_rate, max_norm: Some(1.0) };
        let diverged = || format!("pretraining diverged at step {}; lower skills.learning_rate", step + 1);
        adam.step(parameters, &parameters.gradient(&loss)?, settings).with_context(diverged)?;
        drop(loss);
        end_step(parameters.device())?;
        if (stage.steps - 1 - step).is_multiple_of(STEPS_BETWEEN_CHECKS) {
            Adam::check_steps(parameters.device()).with_context(diverged)?;
        }
        supervisor.after_step(stage, step + 1, &|| {
            let mut state = State::default();
            parameters.save_as("weights", &mut state)?;
            adam.save_as("adam", &mut state)?;
            sampler.save_as("sampler", &mut state)?;
            ((step + 1) as f64).save_as("done", &mut state)?;
            Ok(state)
        })?;
    }
    Ok(())
}

fn warn_of_unreached(parameters: &Parameters, loss: &Tensor, supervisor: &mut dyn Supervisor) -> Result<()> {
    let names = parameters.unreached_by(loss)?;
    if !names.is_empty() {
        supervisor.warn(&format!(
            "no gradient reaches {}, so they will not learn. candle-nn's fused LayerNorm, softmax_last_dim and rope \
             have no backward pass. Use layer_norm_slow, softmax and rope_slow",
            names.join(", ")
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use candle_core::Device;
    use candle_nn::Init;

    use super::*;

    impl Supervisor for Vec<String> {
        fn warn(&mut self, warning: &str) {
            self.push(warning.to_owned());
        }
    }

    #[test]
    fn a_weight_behind_an_operation_with_no_backward_pass_is_named() -> Result<()> {
        let (parameters, [before, after]) = Parameters::build(0, &Device::Cpu, |vb| {
            let weight = |name| vb.get_with_hints((1, 3), name, Init::Const(0.5));
            Ok([weight("before")?, weight("after")?])
        })?;
        let stage = Stage { name: "test", data: String::new(), steps: 2, learning_rate: 0.1 };
        let mut warnings = Vec::<String>::new();
        descend(&stage, &parameters, &mut 0.0, &mut warnings, |_, _| {
            Ok((candle_nn::ops::softmax_last_dim(&before)? * &after)?.sum_all()?)
        })?;
        assert!(matches!(&warnings[..], [only] if only.contains("reaches before, so")), "{warnings:?}");
        Ok(())
    }
}
