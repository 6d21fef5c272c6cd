//! An exported policy's choice of its next skill.

use anyhow::Result;
use candle_core::Tensor;
use itertools::Itertools;
use zpolicy_kernels::Distribution;
use zpolicy_kernels::fused::one_hot_max;
use zpolicy_kernels::trace::{Traced, cat, row};

use super::memory::Memory;
use super::one_hot;
use super::senses::Senses;
use crate::agents::{Editor, Hierarchy, NOISE_PERIOD};
use crate::execution::SkillExecutor;
use crate::policy::Inputs;

pub struct Now<'a> {
    pub senses: &'a Senses<'a>,
    pub pose: &'a Tensor,
    /// It flags an episode's first step.
    pub is_first: &'a Tensor,
    /// The observation as the skills see it, if that is worked out at every step.
    pub seen: Option<&'a Tensor>,
}

/// Names a row of the z-policy's memory.
pub fn slot(number: usize) -> String {
    format!("policy {number}")
}

/// Tells whether the run ended worse than its clone, which then acts.
pub fn is_clone(hierarchy: &Hierarchy) -> bool {
    hierarchy.editor.as_ref().is_some_and(|editor| editor.is_set_aside > 0.0)
}

/// As [`SkillExecutor::context`].
pub fn context(
    hierarchy: &Hierarchy,
    executor: &SkillExecutor,
    now: &Now,
    seen: &Tensor,
    memory: &Memory,
) -> Result<Tensor> {
    let mut pose = executor.link.traced_to_skills(now.pose, &executor.usual_pose)?;
    if let Some(first) = &executor.first_pose {
        pose = now.is_first.choosing(&row(first.clone())?, &pose)?;
    }
    let mut parts = vec![pose, seen.columns(executor.observed.iter().copied())?];
    let derived = &hierarchy.skills.description.architecture.derived;
    if !derived.is_empty() {
        let previous = now.is_first.choosing(seen, &memory["previous"])?;
        for alike in derived.chunk_by(|a, b| std::mem::discriminant(a) == std::mem::discriminant(b)) {
            let columns = || alike.iter().map(|own| executor.observed[own.column()]);
            parts.push(alike[0].traced(&seen.columns(columns())?, &previous.columns(columns())?)?);
        }
    }
    Ok(cat(&parts, 1)?)
}

/// Returns the memory with a new skill in it.
pub fn choose(hierarchy: &Hierarchy, now: &Now, images: &[Tensor], memory: &Memory) -> Result<Memory> {
    let Hierarchy { skills, policy, executor, editor, .. } = hierarchy;
    let (seen, pixels) = match now.seen.filter(|_| skills.estimator.is_some()) {
        Some(seen) => (seen.clone(), Vec::new()),
        None => now.senses.seen(images)?,
    };
    let context =
        executor.as_ref().map(|executor| context(hierarchy, executor, now, &seen, memory)).transpose()?;
    let prior = |rows| {
        let pose = context.as_ref().unwrap_or(now.pose).narrowed(1, 0, skills.description.columns.len())?;
        let observed = hierarchy.prior_columns.as_ref().map(|columns| seen.columns(columns.iter().copied()));
        skills.traced_prior(&pose, observed.transpose()?.as_ref(), rows)
    };
    let used = &memory["skills"];
    let given = hierarchy.uses_prior().then(|| prior(1)).transpose()?;
    let inputs = policy.traced_inputs((&seen, pixels, &now.senses.tokens), used, given)?;

    let mut next = memory.clone();
    let [plan, length] = match editor.as_ref().zip(context.as_ref()).filter(|_| !is_clone(hierarchy)) {
        Some((editor, context)) => {
            edited(hierarchy, editor, &inputs, prior(editor.proposals)?, context, used)?
        }
        None => {
            let z = if is_clone(hierarchy) {
                prior(1)?.mode()?
            } else {
                of_policy(hierarchy, &inputs, &mut next)?
            };
            match &context {
                None => [z, row([1.0])?],
                Some(context) if skills.is_closed_loop() => {
                    let length = skills.traced_length(&z, &skills.description.traced_context(context)?)?;
                    [z, length]
                }
                Some(context) => skills.traced_decode(&z, &skills.description.traced_context(context)?)?,
            }
        }
    };
    next.set("plan", plan);
    next.set("length", length.clipped(1.0, executor.as_ref().map_or(1, |executor| executor.stride) as f32)?);
    next.set("age", row([0.0])?);
    next.set("skills", used.scaled(1.0, 1.0)?);
    next.set("reference", now.is_first.choosing(now.pose, &memory["reference"])?);
    Ok(next)
}

/// Returns the greedy z, and puts the z-policy's new memory and its stop in `memory`.
fn of_policy(Hierarchy { policy, .. }: &Hierarchy, inputs: &Inputs, memory: &mut Memory) -> Result<Tensor> {
    let mut rows =
        (0..policy.memory_sizes()?.len()).map(|number| memory[&slot(number)].clone()).collect_vec();
    let heads = policy.traced_forward(inputs, &memory["skills"], &mut rows)?;
    rows.into_iter().enumerate().for_each(|(number, row)| memory.set(&slot(number), row));
    if policy.config.variable_nseg {
        memory.set(
            "stops",
            heads.stop_logits.narrowed(1, 1, 1)?.exceeds(&heads.stop_logits.narrowed(1, 0, 1)?)?,
        );
    }
    Ok(heads.z.mode()?)
}

/// Returns the best of an editor's proposals with its edit, and its length.
fn edited(
    hierarchy: &Hierarchy,
    editor: &Editor,
    inputs: &Inputs,
    prior: Distribution,
    context: &Tensor,
    skills_used: &Tensor,
) -> Result<[Tensor; 2]> {
    let Editor { decoder, judge, proposals: count, size, .. } = editor;
    let description = &decoder.description;
    let table =
        (0..NOISE_PERIOD).flat_map(|used| editor.noise(|purpose| Editor::greedy_stream(purpose, used)));
    let rounds = skills_used.scaled((NOISE_PERIOD as f64).recip(), 0.0)?.each("Floor", Tensor::floor)?;
    let turn = one_hot(&skills_used.minus(&rounds.scaled(NOISE_PERIOD as f64, 0.0)?)?, NOISE_PERIOD)?;
    let noise = turn.product(&row(table)?.reshape((NOISE_PERIOD, ()))?)?.reshaped((*count, ()))?;
    let normalised = description.traced_context(context)?;
    let [segments, length] = decoder.traced_decode(&prior.sample(&noise)?.z, &normalised)?;
    let outlines = description.traced_outlines(&segments, context)?;

    let motion =
        normalised.columns(description.context() - description.motion_size()..description.context())?;
    let state = cat(&[&inputs.features, &motion], 1)?;
    let values =
        judge.logits(&state.spread_to(&[*count, state.dim(1)?])?.contiguous()?, &outlines)?.sum_along(1)?;
    let best = one_hot_max(&values.reshaped((1, *count))?)?;
    let width = description.columns.len();
    let reaches = row((0..width).map(|column| size * description.reach(column).distance))?;
    let edit = Editor::edits(&hierarchy.policy, &state, &best.product(&outlines)?)?.times(&reaches)?;
    Ok([best.product(&segments)?.reshaped(((), width))?.plus(&edit)?.reshaped((1, ()))?, length])
}
