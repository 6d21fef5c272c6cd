//! The method, in its six steps. Training, evaluation, planning and video all run this loop.
//!
//! Episodes advance together, a skill at a time. Networks run once for the whole batch on the calling
//! thread, and each skill then runs on a physics thread.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use zpolicy_kernels::{Adam, Scalar, end_step, keep_threads_awake};

use super::running::{RunningSkill, run_skills};
use crate::agents::Agent;
use crate::episode::{Choice, Discount, SubEnv};
use crate::update::{Gradients, Learner, Metrics, UpdateContext, with_auxiliary_tasks};

/// Wall-clock time by stage, summed over all calls.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeSpent {
    pub resetting: Duration,
    pub choosing: Duration,
    pub stepping: Duration,
    pub learning: Duration,
}

/// A learner may [`update`] here, on the episodes as they stand.
pub type BetweenSkills<'a> = &'a mut dyn FnMut(&[SubEnv]) -> Result<()>;

/// Steps 1 to 5, until every episode has ended.
pub fn collect(
    agent: &mut dyn Agent,
    envs: &mut [SubEnv],
    between: BetweenSkills,
    discount: Discount,
    time: &mut TimeSpent,
) -> Result<()> {
    let max_skills = agent.max_skills();
    loop {
        let started = Instant::now();
        let skills = next_skills(agent, envs, between)?;
        if skills.is_empty() {
            return Ok(());
        }
        let chosen = Instant::now();

        // 5. Step the simulator through the skill, and sum its rewards.
        run_skills(skills, discount, max_skills)?;
        time.choosing += chosen - started;
        time.stepping += chosen.elapsed();
    }
}

/// Steps 1 to 4, which give a skill for each episode that has not ended.
pub fn next_skills<'a, 'e>(
    agent: &'a mut dyn Agent,
    envs: &'a mut [SubEnv<'e>],
    between: BetweenSkills,
) -> Result<Vec<RunningSkill<'a, 'e>>> {
    observe(agent, envs)?;
    if envs.iter().all(|env| env.is_done) {
        return Ok(Vec::new());
    }
    between(envs)?;

    // 2. Choose z, and whether to stop after this skill (`Chooser::choose`).
    let choices = agent.choose(envs)?;
    begin_skills(agent, envs, choices)
}

/// 1. Observe. The last observation of an episode is kept too, to bootstrap from.
pub fn observe(agent: &mut dyn Agent, envs: &mut [SubEnv]) -> Result<()> {
    envs.iter_mut().try_for_each(SubEnv::observe)?;
    agent.complete_observations(envs)
}

/// Steps 3 and 4.
pub fn begin_skills<'a, 'e>(
    agent: &'a mut dyn Agent,
    envs: &'a mut [SubEnv<'e>],
    choices: Vec<Choice>,
) -> Result<Vec<RunningSkill<'a, 'e>>> {
    // 3. Decode each z into a segment of poses (`Skills::decode`).
    let segments = agent.decode(&choices, envs)?;

    // 4. Take the segment's finite differences (`FiniteDifferences::plan`), which a controller plays
    // out as actions. An environment in another process is sent them all at once.
    let controllers = agent.controllers(&choices, segments, envs)?;
    let skills = envs.iter_mut().zip(choices).zip(controllers).filter(|((env, _), _)| !env.is_done);
    Ok(skills.map(|((env, choice), controller)| RunningSkill::new(env, choice, controller)).collect())
}

/// 6. Update the z-policy from the collected segments, and return the mean metrics of its gradient steps.
///
/// An asynchronous actor may have worked out the first step's gradients, which are then `given`.
pub fn update(
    learner: &mut dyn Learner,
    context: &UpdateContext,
    mut given: Option<Gradients>,
) -> Result<Metrics> {
    const FIX: &str = "Lower learner.learning_rate, or set learner.max_gradient_norm";
    let finite = |name: &str, value: f64| {
        ensure!(value.is_finite(), "{name} is {value}. {FIX}");
        Ok(value)
    };
    let with_fix = |error| anyhow!("{error}. {FIX}");
    let device = context.policy.device();
    let steps = learner.prepare(context)?;
    // A GPU's metrics are read, and so checked, only after the last step.
    let mut sums = BTreeMap::<_, Scalar>::new();
    for step in 0..steps {
        keep_threads_awake();
        let gradients = given.take().map_or_else(|| learner.gradients(context, step), Ok)?;
        let gradients = with_auxiliary_tasks(gradients, learner, context, step)?.all_reduce(context.group)?;
        for (name, value) in &gradients.metrics {
            value.at_hand().map(|value| finite(name, value)).transpose()?;
        }
        let norm = learner.apply(context, &gradients).map_err(with_fix)?;
        let norm = (!learner.has_own_optimiser()).then_some(("gradient_norm", norm));
        for (name, value) in gradients.metrics.into_iter().chain(norm) {
            let sum = sums.entry(name).or_default();
            *sum = sum.plus(&value)?;
        }
        drop(gradients.networks);
        end_step(device)?;
    }
    let mean = |(name, sum): (_, Scalar)| Ok((name, finite(name, sum.read()?)? / steps as f64));
    let means = sums.into_iter().map(mean).collect::<Result<_>>();
    let checked = Adam::check_steps(device).map_err(with_fix);
    means.and_then(|means| checked.map(|()| means))
}
