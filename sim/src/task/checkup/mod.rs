//! Runs a task briefly, and looks for the faults that would waste a run.

mod hands;
mod joints;
pub mod report;
mod unobserved;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rand::RngExt;

use super::Task;
use super::file::TaskFile;
use super::file::lookup::Lookup;
use crate::environment::{Environment, Placement, Split};
use crate::mujoco::{Body, Contact};
use crate::scene::{MujocoEnv, RewardTerm, Scene};
use joints::Rubbing;
use report::Checkup;

const EPISODES: u64 = 8;
/// This many resets are searched for an overlap of more than `MAX_OVERLAP` metres.
const OVERLAP_RESETS: u64 = 64;
const MAX_OVERLAP: f64 = 0.01;
/// Soft feet sink into the ground under their robot, whose joints also start with noise.
const MAX_FOOTING: f64 = 0.03;
const MAX_OVERLAPS: usize = 5;
const MAX_STEPS: usize = 200;
/// A random action is held for this many steps.
const ACTION_REPEAT: usize = 5;

fn extend_range(range: &mut Option<[f64; 2]>, value: f64) {
    *range = Some(range.map_or([value; 2], |[low, high]| [low.min(value), high.max(value)]));
}

fn is_constant(range: Option<[f64; 2]>) -> bool {
    range.is_some_and(|[low, high]| high - low <= 1e-9 * high.abs().max(1.0))
}

impl Checkup {
    pub fn of(task: &Task) -> Result<Self> {
        let mut checkup = Self::default();
        checkup.problems.extend(task.check_simulator().err().map(|error| format!("{error:#}")));
        let outcome = match &task.scene {
            Some(scene) => checkup.check_scene(scene, task.file.as_ref()),
            None => checkup
                .run_random_actions(&mut *task.environment()?, |_, _| {})
                .map(|speeds| checkup.check_speeds(&task.spec, &speeds, None)),
        };
        if let Err(error) = outcome {
            checkup.problems.push(format!("{error:#}"));
        } else if !is_constant(checkup.reward) {
            if checkup.success == Some(1.0) {
                checkup
                    .problems
                    .push("random actions always succeed. Make the success condition stricter".into());
            }
        } else if task.has_goals() {
            checkup.notes.push("random actions met no goal, so learning needs demonstrations".into());
        } else if task.spec.goal_space().is_some() {
            checkup
                .notes
                .push("random actions never meet the goal, so train with learner.hindsight=0.8".into());
        } else if task.has_hands() && task.reward_terms() == [("success", 1.0)] {
            let note = "random actions never succeed, so learning needs demonstrations. Record some with `zpolicy play`";
            checkup.notes.push(note.into());
        } else {
            checkup.problems.push(format!(
                "the reward was constant at {} under random actions, so there is nothing to learn from without \
                 demonstrations. Add a term that the robot's motion changes, such as a distance",
                checkup.reward.unwrap_or_default()[0]
            ));
        }
        Ok(checkup)
    }

    fn check_scene(&mut self, scene: &Arc<Scene>, file: Option<&TaskFile>) -> Result<()> {
        let mut env = MujocoEnv::new(scene.clone())?;
        let rewards = &scene.parts.rewards;
        if let Some(file) = file {
            let lookup = Lookup::new(&scene.model, &file.text);
            self.problems.extend(file.spec.control.out_of_range(&lookup));
            self.check_draws(&file.spec.reset, &lookup, scene, env.simulation().fork()?)?;
            self.check_hands(scene, &mut env)?;
            self.check_starts(scene, &mut env)?;
        }
        self.check_drift(scene, &mut env)?;
        let mut terms = vec![None; rewards.len()];
        let mut drawing = Duration::ZERO;
        let mut rubbing = Rubbing::default();
        let speeds = self.run_random_actions(&mut env, |env, action| {
            let started = Instant::now();
            _ = env.images();
            drawing += started.elapsed();
            rubbing.watch(env.simulation());
            for (range, term) in terms.iter_mut().zip(rewards) {
                extend_range(range, (term.measure)(env.simulation(), action));
            }
        })?;
        self.check_speeds(&scene.spec, &speeds, Some((scene, &rubbing)));
        if scene.parts.failure.is_some() && self.reward.is_some_and(|[_, highest]| highest < 0.0) {
            let note = "every reward was negative, so failing early pays. Add a term such as { failure = true, weight = -10 }";
            self.notes.push(note.into());
        }
        self.frame_seconds = scene.rig.as_ref().map(|_| drawing.as_secs_f64() / self.steps as f64);
        for (RewardTerm { name, .. }, range) in rewards.iter().zip(terms) {
            if is_constant(range) {
                self.notes.push(format!("the term {name} never changed under random actions"));
            }
            self.terms.push((name.clone(), range));
        }
        Ok(())
    }

    /// Looks for overlaps, and for a failure that holds at once.
    fn check_starts(&mut self, scene: &Scene, env: &mut MujocoEnv) -> Result<()> {
        let mut deepest = BTreeMap::new();
        let mut failures = 0;
        let model = &scene.model;
        let mut ground = model.geoms_under(Body::WORLD);
        ground.retain(|&geom| model.is_fixed(model.body_of(geom)));
        let legs = model.servos().map(|servo| servo.joint.body).filter(|&body| model.is_floating(body));
        let feet = Vec::from_iter(legs.flat_map(|body| model.geoms_under(body)));
        // The loop runs backward, so that the first placement is the one left standing.
        for number in (0..OVERLAP_RESETS).rev() {
            env.reset(Placement::val(number))?;
            failures += usize::from(scene.parts.has_failed(env.simulation()));
            for contact @ Contact { geoms, distance, .. } in env.simulation().contacts() {
                if -distance > if contact.is_between(&ground, &feet) { MAX_FOOTING } else { MAX_OVERLAP } {
                    let depth = deepest.entry(geoms.map(|geom| model.geom_label(geom))).or_insert(0.0);
                    *depth = f64::max(*depth, -distance);
                }
            }
        }
        self.problems.extend(deepest.into_iter().take(MAX_OVERLAPS).map(|([first, second], depth)| {
            format!("{second} starts up to {depth:.3} m inside {first}, and would be thrown out. Move one, in the model or under [reset]")
        }));
        self.problems.extend((failures > 0).then(|| {
            format!("`failure` holds at the start of {failures} in {OVERLAP_RESETS} episodes. Loosen it, or change [reset]")
        }));
        Ok(())
    }

    /// Returns the highest speed of each action's pose.
    fn run_random_actions<E: Environment + ?Sized>(
        &mut self,
        environment: &mut E,
        mut after_step: impl FnMut(&E, &[f32]),
    ) -> Result<Vec<f32>> {
        let mut action = vec![0.0; environment.spec().actions.len()];
        let mut fastest = action.clone();
        for episode in 0..EPISODES {
            let mut rng = Placement { split: Split::Recording { seed: 0 }, episode }.rng();
            environment.reset(Placement::val(episode))?;
            for index in 0..MAX_STEPS {
                if index % ACTION_REPEAT == 0 {
                    action.fill_with(|| rng.random_range(-1.0..=1.0));
                }
                let before = environment.pose();
                let step = environment.step(&action)?;
                for ((fastest, now), before) in fastest.iter_mut().zip(environment.pose()).zip(before) {
                    *fastest = f32::max(*fastest, (now - before).abs() * environment.spec().rate_hz as f32);
                }
                let mut observation = vec![step.reward];
                environment.observe(&mut observation);
                let is_finite = observation.iter().all(|value| value.is_finite());
                ensure!(
                    is_finite,
                    "the observation or the reward is not finite in {}",
                    Placement::val(episode)
                );
                extend_range(&mut self.reward, step.reward.into());
                after_step(environment, &action);
                self.steps += 1;
                if step.end.is_some() || index + 1 == MAX_STEPS {
                    let share = self.success.unwrap_or(0.0) + f64::from(step.success) / EPISODES as f64;
                    self.success = Some(share).filter(|_| self.success.is_some() || !step.is_unjudged);
                    break;
                }
            }
        }
        Ok(fastest)
    }
}
