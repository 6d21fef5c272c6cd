//! Runs a task briefly, and looks for the faults that would waste a run.

use std::collections::BTreeMap;

use anyhow::Result;
use rand::RngExt;

use super::Task;
use super::episode::Episode;
use super::scene::{Scene, Source};
use crate::environment::{Actuation, Environment, Placement, Split};
use crate::mujoco::{Actuator, Simulation};

const EPISODES: u64 = 8;
/// Resets that are searched for an overlap of more than `MAX_OVERLAP` metres.
const STARTS: u64 = 64;
const MAX_OVERLAP: f64 = 0.01;
const MAX_OVERLAPS: usize = 5;
const MAX_STEPS: usize = 200;
/// Steps for which a random action is held.
const HOLD: usize = 5;
/// Radians or metres that a joint may drift in a second while it is told to stay.
const MAX_DRIFT: f64 = 0.05;
/// The least share of the speed asked for that a joint should reach at some time.
const MIN_RESPONSE: f32 = 0.2;

#[derive(Default)]
pub struct Checkup {
    pub steps: usize,
    /// The least and the most of one step.
    pub reward: Option<[f64; 2]>,
    /// The same for each term, before its weight.
    pub terms: Vec<(String, Option<[f64; 2]>)>,
    /// The share of the episodes that end in success, if the task has a notion of that.
    pub success: Option<f64>,
    pub problems: Vec<String>,
    pub notes: Vec<String>,
}

fn widen(range: &mut Option<[f64; 2]>, value: f64) {
    *range = Some(range.map_or([value; 2], |[low, high]| [low.min(value), high.max(value)]));
}

fn is_constant(range: Option<[f64; 2]>) -> bool {
    range.is_some_and(|[low, high]| high - low <= 1e-9 * high.abs().max(1.0))
}

fn placement(episode: u64) -> Placement {
    Placement { split: Split::Val, episode }
}

impl Checkup {
    pub fn of(task: &Task) -> Result<Self> {
        let mut checkup = Self::default();
        let outcome = match task.scene() {
            Ok(scene) => checkup.examine(scene),
            Err(_) => checkup.play(&mut *task.environment()?, |_, _| {}),
        };
        if let Err(error) = outcome {
            checkup.problems.push(format!("{error:#}"));
        } else if is_constant(checkup.reward) && task.has_goals() {
            checkup.notes.push("random actions met no goal, so learning needs demonstrations".into());
        } else if is_constant(checkup.reward) {
            checkup.problems.push(format!(
                "the reward was constant at {} under random actions, so there is nothing to learn from without \
                 demonstrations. Add a term that the robot's motion changes, such as a distance",
                checkup.reward.unwrap_or_default()[0]
            ));
        } else if checkup.success == Some(1.0) {
            checkup
                .problems
                .push("random actions always succeed. Make the success condition stricter".into());
        }
        Ok(checkup)
    }

    fn examine(&mut self, scene: &std::sync::Arc<Scene>) -> Result<()> {
        let (mut episode, rewards) = (Episode::new(scene.clone())?, &scene.parts.rewards);
        if let Source::File(file) = &scene.source {
            self.problems.extend(file.sheet.control.out_of_range(&scene.model));
            let mut scratch = Simulation::new(&scene.model)?;
            scratch.set_state(&episode.simulation().state())?;
            let observe = |simulation: &Simulation| {
                let mut observation = Vec::new();
                scene.observe(simulation, &[], 0, &mut observation);
                observation
            };
            self.problems.extend(file.unobserved(&mut scratch, observe)?.into_iter().map(|name| {
                format!("{name} starts at random and is never observed, so a policy must guess. Add it under [observe]")
            }));
            self.find_overlaps(scene, &mut episode)?;
        }
        self.stand_still(scene, &mut episode)?;
        let mut terms = vec![None; rewards.len()];
        self.play(&mut episode, |episode, action| {
            for (range, term) in terms.iter_mut().zip(rewards) {
                widen(range, (term.measure)(episode.simulation(), action));
            }
        })?;
        self.terms = rewards.iter().map(|term| term.name.clone()).zip(terms).collect();
        let unmoved = self.terms.iter().filter(|(_, range)| is_constant(*range));
        self.notes
            .extend(unmoved.map(|(name, _)| format!("the term {name} never changed under random actions")));
        Ok(())
    }

    fn find_overlaps(&mut self, scene: &Scene, episode: &mut Episode) -> Result<()> {
        let mut deepest = BTreeMap::new();
        // Backward, so that the first placement is the one left standing.
        for number in (0..STARTS).rev() {
            episode.reset(placement(number))?;
            for (geoms, distance) in
                episode.simulation().contacts().filter(|contact| contact.1 < -MAX_OVERLAP)
            {
                let depth = deepest.entry(geoms.map(|geom| scene.model.geom_title(geom))).or_insert(0.0);
                *depth = f64::max(*depth, -distance);
            }
        }
        self.problems.extend(deepest.into_iter().take(MAX_OVERLAPS).map(|([first, second], depth)| {
            format!("{second} starts up to {depth:.3} m inside {first}, and would be thrown out. Move one, in the model or under [reset]")
        }));
        Ok(())
    }

    /// Every joint is told to stay for a second.
    fn stand_still(&mut self, scene: &Scene, episode: &mut Episode) -> Result<()> {
        let start = episode.simulation().positions().to_vec();
        let at_rest = |actuation| if actuation == Actuation::Gripper { -1.0 } else { 0.0 };
        let action: Vec<_> = scene.spec.actions.iter().map(|column| at_rest(column.actuation)).collect();
        for _ in 0..(scene.spec.rate_hz.ceil() as usize).min(MAX_STEPS) {
            episode.step(&action)?;
        }
        let (simulation, actuators) = (episode.simulation(), scene.model.actuators());
        for (drive, column) in scene.parts.drives.iter().zip(&scene.spec.actions) {
            // A target that follows the joint cannot hold it against its weight.
            let is_held = matches!(column.actuation, Actuation::Velocity { .. });
            let Some(joint) = drive.joint().filter(|_| is_held) else { continue };
            let (name, first, [low, high]) = (&column.name, start[joint.position], joint.range);
            let drift = (simulation.positions()[joint.position] - first).abs();
            let is_at_limit = |actuator: &&Actuator| {
                let beyond = |value: f64, [low, high]: [f64; 2]| value <= low || value >= high;
                actuator.servo.is_some_and(|servo| servo.joint.position == joint.position)
                    && (beyond(simulation.controls()[actuator.control], actuator.control_range)
                        || beyond(simulation.actuator_forces()[actuator.output], actuator.force_range))
            };
            self.problems.extend(match actuators.iter().find(is_at_limit) {
                _ if !(low..=high).contains(&first) => Some(format!(
                    "the joint {name} starts at {first}, out of its range of {low:.4} to {high:.4}. Set it in reset.joints"
                )),
                _ if drift <= MAX_DRIFT => None,
                Some(actuator) => Some(format!(
                    "the actuator {} is out of range holding {name} still, which drifts by {drift:.2}. \
                     Widen its ctrlrange or forcerange",
                    actuator.name
                )),
                None => Some(format!(
                    "the joint {name} drifts by {drift:.2} when told to stay. \
                     Look for a collision at the start, or for an actuator that oscillates"
                )),
            });
        }
        Ok(())
    }

    fn play<E: Environment + ?Sized>(
        &mut self,
        environment: &mut E,
        mut after_step: impl FnMut(&E, &[f32]),
    ) -> Result<()> {
        let (spec, mut observation) = (environment.spec().clone(), Vec::new());
        let count = spec.actions.len();
        let [mut action, mut before, mut pose, mut fastest] = [0.0; 4].map(|zero| vec![zero; count]);
        for episode in 0..EPISODES {
            let mut stream = Placement { split: Split::Recording { seed: 0 }, episode }.stream();
            environment.reset(placement(episode))?;
            for index in 0..MAX_STEPS {
                if index % HOLD == 0 {
                    action.fill_with(|| stream.random_range(-1.0..=1.0));
                }
                environment.measure_pose(&mut before);
                let step = environment.step(&action)?;
                environment.measure_pose(&mut pose);
                (0..count).for_each(|i| fastest[i] = f32::max(fastest[i], (pose[i] - before[i]).abs()));
                observation.clear();
                environment.observe(&mut observation);
                let is_finite = observation.iter().chain([&step.reward]).all(|value| value.is_finite());
                anyhow::ensure!(
                    is_finite,
                    "the observation or the reward is not finite in {}",
                    placement(episode)
                );
                widen(&mut self.reward, step.reward.into());
                after_step(environment, &action);
                self.steps += 1;
                if step.end.is_some() || index + 1 == MAX_STEPS {
                    let share = self.success.unwrap_or(0.0) + f64::from(step.success) / EPISODES as f64;
                    self.success = Some(share).filter(|_| self.success.is_some() || !step.is_unjudged);
                    break;
                }
            }
        }
        for (column, change) in spec.actions.iter().zip(fastest) {
            let (name, speed) = (&column.name, change * spec.rate_hz as f32);
            match column.actuation {
                Actuation::Velocity { max_speed } if speed < MIN_RESPONSE * max_speed => {
                    self.problems.push(format!(
                        "the joint {name} never moved faster than {speed:.2} of the {max_speed} asked for. \
                     Its actuator's range or gain is too small, or control.max_speed too high"
                    ))
                }
                Actuation::Velocity { max_speed } if speed > 10.0 * max_speed => self.problems.push(format!(
                    "the joint {name} reached a speed of {speed:.0}, so the simulation is unstable. \
                     Try a shorter timestep, integrator=\"implicitfast\" or lower gains"
                )),
                _ => {}
            }
        }
        Ok(())
    }
}
