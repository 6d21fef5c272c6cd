//! One control step of a greedy policy as an ONNX graph, which acts as [`RemoteControl`](crate::RemoteControl) does.
//!
//! Every network is traced from its own forward pass. What the rollout loop does between them with plain numbers is said
//! here in traced operations, and tests hold the two together. Each tensor is one row, and a flag is 1 or 0.

mod choice;
mod guard;
mod memory;
mod senses;

use anyhow::{Result, bail, ensure};
use candle_core::Tensor;
use itertools::Itertools;
use serde_json::json;
use zpolicy_kernels::Stream;
use zpolicy_kernels::fused::one_hot_max;
use zpolicy_kernels::trace::{Traced, cat, only_if, row, to_onnx};
use zpolicy_sim::{Actuation, Spec};
use zpolicy_skills::Space;

use crate::agents::Hierarchy;
use guard::TracedGuard;
use memory::Memory;
use senses::Senses;

fn not(flag: &Tensor) -> Result<Tensor> {
    Ok(flag.scaled(-1.0, 1.0)?)
}

fn any(flags: &Tensor) -> Result<Tensor> {
    Ok(flags.max_along(1)?)
}

/// Returns [1, count], with a 1 at this place.
fn one_hot(place: &Tensor, count: usize) -> Result<Tensor> {
    Ok(place.equals(&row((0..count).map(|at| at as f32))?)?)
}

pub fn export(hierarchy: &Hierarchy) -> Result<Vec<u8>> {
    let Hierarchy { spec, skills, .. } = hierarchy;
    let searches = [
        (skills.events.is_some(), "the planner of skills between events is a search"),
        (hierarchy.guest.is_some(), "the learner acts in Python"),
        (hierarchy.map().is_some(), "policy.map is a search for a path"),
        (
            skills.description.space() == Space::Hands,
            "skills of hand poses need inverse kinematics on the task's model",
        ),
    ];
    if let Some((_, part)) = searches.iter().find(|(is_used, _)| *is_used) {
        bail!("{part}, which ONNX cannot hold. Run it by `zpolicy serve`, Python or Rust");
    }
    ensure!(
        hierarchy.playing().is_none_or(|(_, rules)| rules.latency == 0),
        "a graph answers at once. Set skills.latency=0"
    );
    let recorded = |names: Vec<String>| {
        json!(names.iter().map(|name| skills.description.recorded_name(name)).collect_vec())
    };
    let metadata = [
        ("observation", recorded(spec.observation_names().cloned().collect()).to_string()),
        ("action", recorded(spec.action_names()[..spec.own_action_size()].to_vec()).to_string()),
        ("rate_hz", spec.rate_hz.to_string()),
        ("instruction", spec.given_instruction().unwrap_or_default()),
    ];
    to_onnx(&metadata, |number| step(hierarchy, &mut Stream::new(number, "examples", 0)))
}

fn memory_sizes(hierarchy: &Hierarchy, senses: &Senses) -> Result<Vec<(String, usize)>> {
    let description = &hierarchy.skills.description;
    let actions = hierarchy.spec.actions.len();
    let plan = match hierarchy.executor.is_none() || hierarchy.skills.is_closed_loop() {
        true => hierarchy.skills.latent().size(),
        false => description.architecture.length * description.columns.len(),
    };
    let own = [
        // The skills that were chosen, and the steps that the latest has run and is to run.
        ("skills", 1),
        ("age", 1),
        ("length", 1),
        ("stops", 1),
        // Its poses, or its z if those are worked out step by step.
        ("plan", plan),
        ("reference", actions),
        ("latest", actions),
        ("previous", senses.remembered()),
    ];
    let policy =
        hierarchy.policy.memory_sizes()?.into_iter().enumerate().map(|(at, size)| (choice::slot(at), size));
    let own = own.into_iter().map(|(name, size)| (name.to_owned(), size));
    Ok(own
        .chain(policy)
        .chain(TracedGuard::of(hierarchy).iter().flat_map(TracedGuard::memory_sizes))
        .collect())
}

fn step(hierarchy: &Hierarchy, examples: &mut Stream) -> Result<Vec<(&'static str, Tensor)>> {
    let spec = &hierarchy.spec;
    let senses = Senses::declare(hierarchy, examples)?;
    let mut memory =
        Memory::new(memory_sizes(hierarchy, &senses)?, |size| senses::input("memory", size, examples))?;
    let guard = TracedGuard::of(hierarchy);

    let is_first = memory["skills"].equals(&row([0.0])?)?;
    let resting = row(spec.pose_of(&spec.own_action(&vec![0.0; spec.actions.len()])))?;
    let pose = senses.pose(&is_first.choosing(&resting, &memory["latest"])?)?;
    let seen = senses.at_every_step()?;
    let is_over = not(&memory["length"].exceeds(&memory["age"])?)?;
    let stopped = is_over.times(&memory["stops"])?;
    let is_missing = senses.is_missing()?;
    let is_due = is_over.times(&not(&is_missing)?)?;
    let now = choice::Now { senses: &senses, pose: &pose, is_first: &is_first, seen: seen.as_ref() };

    let chosen = only_if(&is_due, &memory.parts(), || {
        let images = senses.images()?;
        let mut next = choice::choose(hierarchy, &now, &images, &memory)?;
        if let Some(guard) = &guard {
            guard.take(&senses.vector, &images, &memory, &mut next)?;
        }
        Ok(next.parts())
    })?;
    memory.set_parts(chosen);

    let (action, held) = match &guard {
        Some(guard) => guard.step(&is_missing, &pose, &mut memory)?,
        None => (follow(hierarchy, &now, &mut memory)?, row([0.0])?),
    };
    let (action, latest) = own_action(spec, &action, guard.is_some() && spec.can.only_data)?;
    memory.set("latest", latest);
    memory.set("age", memory["age"].scaled(1.0, 1.0)?);
    if let Some(seen) = seen {
        memory.set("previous", is_missing.choosing(&seen.zeros_like()?, &seen)?);
    }
    // An observation that is missing or unfamiliar gives no action, unless the pose can be held.
    let is_lost = if guard.is_some() { not(&memory[guard::HAS_LAST])? } else { is_missing };
    Ok(vec![
        ("action", is_lost.choosing(&row([f32::NAN])?, &action)?.reshaped(((),))?),
        ("next_memory", memory.whole()?),
        ("held", held.reshaped(())?),
        ("stopped", stopped.reshaped(())?),
    ])
}

/// Takes the present skill's next step. A direct action is in its own units, and none is clipped yet.
fn follow(hierarchy: &Hierarchy, now: &choice::Now, memory: &mut Memory) -> Result<Tensor> {
    let Hierarchy { spec, skills, executor, residual, .. } = hierarchy;
    // A direct action is `centres` + `halves` × its share, and any other is its share.
    let of_range = |part: fn([f32; 2]) -> f32, other: f32| {
        row(spec
            .actions
            .iter()
            .map(|own| if let Actuation::Direct { range } = own.actuation { part(range) } else { other }))
    };
    let centres = of_range(|[low, high]| (low + high) / 2.0, 0.0)?;
    let halves = of_range(|[low, high]| (high - low) / 2.0, 1.0)?;
    let mut action = match executor {
        None => memory["plan"].times(&halves)?.plus(&centres)?,
        Some(executor) => {
            let length = skills.description.architecture.length;
            let clock = one_hot(&memory["age"], length)?;
            let reference = &memory["reference"];
            let (pose, held) = if skills.is_closed_loop() {
                let context = choice::context(
                    hierarchy,
                    executor,
                    now,
                    now.seen.unwrap_or(&now.senses.vector),
                    memory,
                )?;
                let context = skills.description.traced_context(&context)?;
                (skills.traced_next_pose(&memory["plan"], &context, &clock)?, reference.clone())
            } else {
                (
                    clock.product(&memory["plan"].reshaped((length, ()))?)?,
                    executor.tracker.traced_idle(reference)?,
                )
            };
            let target = executor.link.traced_to_robot(&pose, &held)?;
            let [action, reference] = executor.tracker.traced_step(&target, reference, now.pose)?;
            memory.set("reference", reference);
            action
        }
    };
    if let Some((residual, seen)) = residual.as_ref().zip(now.seen).filter(|_| !choice::is_clone(hierarchy)) {
        let shares = action.minus(&centres)?.over(&halves.maximum(f32::MIN_POSITIVE)?)?.clipped(-1.0, 1.0)?;
        let inputs = residual.policy.traced_inputs(
            (&cat(&[seen, &shares], 1)?, Vec::new(), &[]),
            &row([0.0])?,
            None,
        )?;
        let changes = residual.policy.forward(&inputs, &mut [])?.z.mode()?.each("Tanh", Tensor::tanh)?;
        let place = |action: usize| {
            residual.joints.iter().position(|&joint| joint == action).unwrap_or(residual.joints.len())
        };
        let changes = cat(&[changes, row([0.0])?], 1)?.columns((0..spec.actions.len()).map(place))?;
        action = action.plus(&changes.scaled(residual.size.into(), 0.0)?.times(&halves)?)?;
    }
    Ok(action)
}

/// As [`Spec::own_action`], and then [`Spec::pose_of`] that.
fn own_action(spec: &Spec, action: &Tensor, is_unbounded: bool) -> Result<(Tensor, Tensor)> {
    let end = |side: usize| {
        row(spec.actions.iter().map(|own| match own.actuation {
            Actuation::Direct { .. } if is_unbounded => [f32::MIN, f32::MAX][side],
            Actuation::Direct { range: [low, high] } if spec.integer_actions => {
                [low.ceil(), high.floor()][side]
            }
            Actuation::Direct { range } => range[side],
            _ => [-1.0, 1.0][side],
        }))
    };
    let action = if spec.integer_actions { action.each("Round", Tensor::round)? } else { action.clone() };
    let action = action.at_least(&end(0)?)?.at_most(&end(1)?)?;
    if spec.choices.is_empty() {
        return Ok((action.clone(), action));
    }
    let mut first = 0;
    let mut chosen = Vec::new();
    let mut marks = Vec::new();
    for &options in &spec.choices {
        let mark = one_hot_max(&action.narrowed(1, first, options)?)?;
        chosen.push(mark.times(&row((0..options).map(|option| option as f32))?)?.sum_along(1)?);
        marks.push(mark);
        first += options;
    }
    Ok((cat(&chosen, 1)?, cat(&marks, 1)?))
}
