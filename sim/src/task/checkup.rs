//! Runs a task briefly, and looks for the faults that would waste a run.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rand::RngExt;

use super::file::TaskFile;
use super::joint_faults::{self, Rubbing};
use super::{Task, hand_faults};
use crate::environment::{Actuation, Environment, Placement, Spec, Split};
use crate::mujoco::{Body, Contact, Simulation};
use crate::render::Cameras;
use crate::scene::{MujocoEnv, Scene};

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
/// At some time, a joint should reach this share of the speed asked for.
const MIN_RESPONSE: f32 = 0.2;

#[derive(Default)]
pub struct Checkup {
    pub steps: usize,
    /// These are the lowest and the highest reward of a step.
    pub reward: Option<[f64; 2]>,
    /// Each term has such a range too, before its weight.
    pub terms: Vec<(String, Option<[f64; 2]>)>,
    /// This share of the episodes ends in success, if the task defines success.
    pub success: Option<f64>,
    /// This is the mean time to draw all the cameras once, if there are any.
    pub frame_seconds: Option<f64>,
    pub problems: Vec<String>,
    pub notes: Vec<String>,
}

fn extend_range(range: &mut Option<[f64; 2]>, value: f64) {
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
        checkup.problems.extend(task.check_simulator().err().map(|error| format!("{error:#}")));
        let outcome = match &task.scene {
            Some(scene) => checkup.check_scene(scene, task.file.as_deref()),
            None => checkup
                .run_random_actions(&mut *task.environment()?, |_, _| {})
                .map(|speeds| checkup.check_speeds(task.spec(), &speeds, None)),
        };
        if let Err(error) = outcome {
            checkup.problems.push(format!("{error:#}"));
        } else if is_constant(checkup.reward) && task.has_goals() {
            checkup.notes.push("random actions met no goal, so learning needs demonstrations".into());
        } else if is_constant(checkup.reward) && task.spec().goal_space().is_some() {
            checkup
                .notes
                .push("random actions never meet the goal, so train with learner.hindsight=0.8".into());
        } else if is_constant(checkup.reward) && task.has_hands() && task.reward_terms() == [("success", 1.0)]
        {
            let note = "random actions never succeed, so learning needs demonstrations. Record some with `zpolicy play`";
            checkup.notes.push(note.into());
        } else if is_constant(checkup.reward) {
            checkup.problems.push(format!(
                "the reward was constant at {} under random actions, so there is nothing to learn from without \
                 demonstrations. Add a term that the robot's motion changes, such as a distance",
                checkup.reward.unwrap_or_default()[0]
            ));
        } else if checkup.success == Some(1.0) {
            let problem = "random actions always succeed. Make the success condition stricter";
            checkup.problems.push(problem.into());
        }
        Ok(checkup)
    }

    fn check_scene(&mut self, scene: &Arc<Scene>, file: Option<&TaskFile>) -> Result<()> {
        let mut env = MujocoEnv::new(scene.clone())?;
        let rewards = &scene.parts.rewards;
        if let Some(file) = file {
            self.problems.extend(file.spec.control.out_of_range(&scene.model));
            self.problems.extend(file.turns_past_a_circle());
            let mut scratch = Simulation::new(&scene.model)?;
            scratch.set_state(&env.simulation().state())?;
            let cameras = scene.rig.as_ref().map(Cameras::new).transpose()?.map(RefCell::new);
            let observe = |simulation: &mut Simulation| {
                let mut observation = Vec::new();
                scene.sense(simulation)?;
                scene.observe(simulation, &[], &mut observation);
                let frame = cameras.as_ref().map(|cameras| cameras.borrow_mut().draw(&simulation.state()));
                observation.extend(frame.transpose()?.into_iter().flatten().map(f32::from));
                Ok(observation)
            };
            let unobserved = file.unobserved(&mut scratch, observe)?;
            self.problems.extend(unobserved.places.into_iter().map(|name| {
                format!("{name} starts at random and is never observed, so a policy must guess. Add it under [observe]")
            }));
            self.notes.extend(unobserved.others.into_iter().map(|name| {
                format!(
                    "{name} is drawn at random and is never observed, so one behaviour must suit every draw"
                )
            }));
            let [problems, notes] = hand_faults::find(scene, &mut env)?;
            self.problems.extend(problems);
            self.notes.extend(notes);
            self.check_starts(scene, &mut env)?;
        }
        self.problems.extend(joint_faults::drifting(scene, &mut env)?);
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
        self.terms = rewards.iter().map(|term| term.name.clone()).zip(terms).collect();
        let unmoved = self.terms.iter().filter(|(_, range)| is_constant(*range));
        self.notes
            .extend(unmoved.map(|(name, _)| format!("the term {name} never changed under random actions")));
        Ok(())
    }

    /// Looks for overlaps, and for a failure that holds at once.
    fn check_starts(&mut self, scene: &Scene, env: &mut MujocoEnv) -> Result<()> {
        let mut deepest = BTreeMap::new();
        let mut failures = 0;
        let model = &scene.model;
        let ground = Vec::from_iter(
            model.geoms_under(Body::WORLD).into_iter().filter(|&geom| model.is_fixed(model.body_of(geom))),
        );
        let mut legs = model.joints_with_bodies();
        let driven =
            Vec::from_iter(model.actuators().into_iter().filter_map(|actuator| Some(actuator.servo?.joint)));
        legs.retain(|(joint, body)| driven.contains(joint) && model.is_floating(*body));
        let feet = Vec::from_iter(legs.into_iter().flat_map(|(_, body)| model.geoms_under(body)));
        let is_footing = |&Contact { geoms: [a, b], .. }: &Contact| {
            ground.contains(&a) && feet.contains(&b) || ground.contains(&b) && feet.contains(&a)
        };
        // The loop runs backward, so that the first placement is the one left standing.
        for number in (0..OVERLAP_RESETS).rev() {
            env.reset(placement(number))?;
            failures +=
                usize::from(scene.parts.failure.as_ref().is_some_and(|holds| holds(env.simulation())));
            let overlaps = env.simulation().contacts().filter(|contact| {
                contact.distance < -MAX_OVERLAP && (contact.distance < -MAX_FOOTING || !is_footing(contact))
            });
            for Contact { geoms, distance, .. } in overlaps {
                let depth = deepest.entry(geoms.map(|geom| scene.model.geom_label(geom))).or_insert(0.0);
                *depth = f64::max(*depth, -distance);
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
        let spec = environment.spec().clone();
        let mut observation = Vec::new();
        let count = spec.actions.len();
        let [mut action, mut before, mut pose, mut fastest] = [0.0; 4].map(|zero| vec![zero; count]);
        for episode in 0..EPISODES {
            let mut rng = Placement { split: Split::Recording { seed: 0 }, episode }.rng();
            environment.reset(placement(episode))?;
            for index in 0..MAX_STEPS {
                if index % ACTION_REPEAT == 0 {
                    action.fill_with(|| rng.random_range(-1.0..=1.0));
                }
                environment.measure_pose(&mut before);
                let step = environment.step(&action)?;
                environment.measure_pose(&mut pose);
                (0..count).for_each(|i| fastest[i] = f32::max(fastest[i], (pose[i] - before[i]).abs()));
                observation.clear();
                environment.observe(&mut observation);
                let is_finite = observation.iter().chain([&step.reward]).all(|value| value.is_finite());
                ensure!(is_finite, "the observation or the reward is not finite in {}", placement(episode));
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
        Ok(fastest.into_iter().map(|change| change * spec.rate_hz as f32).collect())
    }

    /// Judges each joint's highest speed. A scene also tells the joints' ranges, and what rubbed.
    fn check_speeds(&mut self, spec: &Spec, speeds: &[f32], scene: Option<(&Scene, &Rubbing)>) {
        for (index, (column, &speed)) in spec.actions.iter().zip(speeds).enumerate() {
            let Actuation::Velocity { max_speed } = column.actuation else { continue };
            let name = &column.name;
            let joint = scene.and_then(|(scene, _)| scene.parts.drives[index].joint());
            let rub =
                scene.zip(joint).and_then(|((scene, rubbing), joint)| rubbing.across(&scene.model, joint));
            // A joint that crosses its whole range within a step can show no more speed than that.
            let possible = joint.map_or(f64::MAX, |joint| (joint.range[1] - joint.range[0]) * spec.rate_hz);
            if speed < MIN_RESPONSE * max_speed.min(possible as f32) {
                let cause = rub.unwrap_or(
                    "Its actuator's range, gain or effort is too small, or control.max_speed too high".into(),
                );
                self.problems.push(format!(
                    "the joint {name} never moved faster than {speed:.2} of the {max_speed} asked for. {cause}"
                ));
            } else if speed > 10.0 * max_speed {
                self.problems.push(format!(
                    "the joint {name} reached a speed of {speed:.0}, so the simulation is unstable. \
                     Try a shorter timestep, integrator=\"implicitfast\" or lower gains"
                ));
            } else {
                self.notes.extend(rub.map(|cause| format!("the joint {name} is braked, since {cause}")));
            }
        }
    }
}
