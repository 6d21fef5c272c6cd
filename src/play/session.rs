//! The episodes of a game, who acts in them, and which are kept.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use glam::Vec3;
use serde_json::{Value, json};
use zpolicy_downstream::recording::Recorder;
use zpolicy_downstream::{RemoteControl, Start, Trace};
use zpolicy_files::fingerprint;
use zpolicy_sim::{End, Environment, Placement, Snapshot, Split, Step, Task};
use zpolicy_skills::Skills;

use super::keys::Keys;
use super::sliders::{Preview, Sliders};
use crate::config::Config;
use crate::process::console::note;

/// People take longer than policies, so an episode may have this many steps whatever its task's horizon.
pub const MAX_STEPS: usize = 6000;
/// The clock runs on for this many seconds after the last key, so that the robot comes to rest.
const SETTLING: f64 = 0.4;
/// A preview rests this many seconds on its last state before it repeats.
const PREVIEW_REST: f64 = 0.6;

const KEEP: &str = "Enter";
const DISCARD: &str = "Backspace";
const POLICY: &str = "KeyP";
const RUN_SKILL: &str = "KeyX";
const CLOSE_PREVIEW: &str = "Escape";

/// Lists who can act beside the keys.
#[derive(Default)]
pub struct Players {
    pub policy: Option<RemoteControl>,
    pub skills: Option<Skills>,
}

enum Mode {
    /// The clock runs for this many more steps if no key is pressed.
    Keys {
        settling: usize,
    },
    Policy,
    /// The sliders have moved to these values, and their skill is yet to be worked out.
    Slid(Vec<f32>),
    /// The episode stands still, and this step of the preview is shown.
    Preview(Preview, usize),
    /// These actions of a skill are yet to be taken.
    Skill(std::vec::IntoIter<Vec<f32>>),
}

/// Holds the episode that is under way.
struct Playing {
    placement: Placement,
    trace: Trace,
    /// These are the states before and after the latest step, and the observation after it.
    states: [Snapshot; 2],
    observation: Vec<f32>,
    latest: Step,
    has_ended: bool,
}

impl Playing {
    fn start(environment: &mut dyn Environment, placement: Placement) -> Result<Self> {
        environment.reset(placement)?;
        let (state, mut observation) =
            (environment.snapshot().context("the task has no snapshots")?, Vec::new());
        environment.observe(&mut observation);
        let trace = Trace::new(Start::State(state.clone()), environment.instruction());
        let states = [state.clone(), state];
        Ok(Self { placement, trace, states, observation, latest: Step::default(), has_ended: false })
    }

    /// A step that fails leaves the record as it was.
    fn step(&mut self, environment: &mut dyn Environment, action: &[f32]) -> Result<()> {
        self.latest = self.trace.step(environment, action, &mut vec![0.0; action.len()])?;
        self.has_ended = self.latest.end.is_some();
        self.observation.clear();
        environment.observe(&mut self.observation);
        self.states.swap(0, 1);
        self.states[1] = environment.snapshot().context("the task has no snapshots")?;
        Ok(())
    }
}

pub struct Session {
    pub keys: Keys,
    task: Arc<Task>,
    environment: Box<dyn Environment>,
    policy: Option<RemoteControl>,
    sliders: Option<Sliders>,
    record: Option<(Recorder, PathBuf)>,
    /// The file holds this many of the recorder's episodes.
    saved: usize,
    /// This is the fingerprint of what the file last held, if it was there.
    on_disk: Option<String>,
    playing: Playing,
    mode: Mode,
    message: String,
}

impl Session {
    pub fn new(task: &Arc<Task>, config: &Config, players: Players, record: Option<PathBuf>) -> Result<Self> {
        let mut environment = task.environment()?;
        let first = Placement { split: Split::Recording { seed: config.seed }, episode: 0 };
        let recorder = |path| {
            let mut recorder = Recorder::new(task, 1, "task.horizon")?;
            recorder.credit = Some(format!("played in {} with zpolicy play", task.spec().name));
            anyhow::Ok((recorder, path))
        };
        let skills = players.skills.filter(|skills| !skills.description.architecture.is_flat());
        let sliders = skills.map(|skills| Sliders::new(skills, task, &config.skills)).transpose();
        Ok(Self {
            keys: Keys::new(task, &config.skills)?,
            playing: Playing::start(&mut *environment, first)?,
            mode: if players.policy.is_some() { Mode::Policy } else { Mode::Keys { settling: 0 } },
            sliders: sliders.unwrap_or_else(|error| {
                note(&format!("warning: there are no sliders for these skills: {error:#}"));
                None
            }),
            on_disk: record.as_deref().and_then(fingerprint),
            record: record.map(recorder).transpose()?,
            policy: players.policy,
            task: task.clone(),
            environment,
            saved: 0,
            message: String::new(),
        })
    }

    pub fn rate_hz(&self) -> f64 {
        self.task.spec().rate_hz
    }

    fn steps_in(&self, seconds: f64) -> usize {
        (seconds * self.rate_hz()).ceil() as usize
    }

    /// Returns whether the key should act at once, and not at the next step.
    pub fn press(&mut self, code: &str) -> Result<bool> {
        let drives = self.keys.drives(code);
        match (code, &mut self.mode) {
            (KEEP, _) if self.record.is_some() => self.keep()?,
            (KEEP | DISCARD, _) => self.next_episode(if self.record.is_some() { "discarded" } else { "" })?,
            (POLICY, Mode::Policy) | (CLOSE_PREVIEW, Mode::Preview(..)) => self.give_to_keys(),
            (POLICY, _) if self.policy.is_some() => self.give_to_policy(),
            (RUN_SKILL, Mode::Preview(preview, _)) => {
                self.mode = Mode::Skill(std::mem::take(&mut preview.actions).into_iter());
            }
            (_, mode) => {
                if drives && !matches!(mode, Mode::Keys { .. }) {
                    self.give_to_keys();
                }
                self.keys.press(code);
                return Ok(drives);
            }
        }
        Ok(true)
    }

    pub fn slide(&mut self, values: Vec<f32>) {
        if self.sliders.is_some() {
            self.mode = Mode::Slid(values);
        }
    }

    fn give_to_keys(&mut self) {
        let actions = self.playing.trace.actions.rchunks(self.task.spec().actions.len()).next();
        self.keys.take_over(actions.unwrap_or_default());
        self.mode = Mode::Keys { settling: 0 };
    }

    /// The policy starts afresh from the present state, with its whole horizon.
    fn give_to_policy(&mut self) {
        self.policy.iter_mut().for_each(RemoteControl::reset);
        (self.mode, self.message) = (Mode::Policy, String::new());
    }

    fn next_episode(&mut self, message: &str) -> Result<()> {
        let Placement { split, episode } = self.playing.placement;
        self.playing = Playing::start(&mut *self.environment, Placement { split, episode: episode + 1 })?;
        self.give_to_keys();
        if self.policy.is_some() {
            self.give_to_policy();
        }
        message.clone_into(&mut self.message);
        Ok(())
    }

    /// The episode is on disk before the page is told that it is kept.
    fn keep(&mut self) -> Result<()> {
        let (Some((recorder, _)), Playing { placement, trace, observation, latest, .. }) =
            (&mut self.record, &self.playing)
        else {
            return Ok(());
        };
        let (steps, success) = (trace.rewards.len(), (!latest.is_unjudged).then_some(latest.success));
        if steps == 0 {
            self.message = "there is nothing to keep yet".to_owned();
            return Ok(());
        }
        if let Err(error) =
            recorder.add_trace(*placement, trace, observation, success, latest.end == Some(End::Terminal))
        {
            self.message = format!("cannot keep it: {error:#}");
            return Ok(());
        }
        let verdict = success.map_or("", |success| if success { ", a success" } else { ", with no success" });
        let message = match self.save() {
            Ok(()) => format!("kept {steps} steps{verdict}"),
            Err(error) => format!(
                "NOT SAVED: {error:#}. It is held in memory, and the next keep or the end tries again"
            ),
        };
        note(&message);
        self.next_episode(&message)
    }

    /// Writes any episodes that the file lacks.
    pub fn save(&mut self) -> Result<()> {
        if let Some((recorder, path)) =
            self.record.as_mut().filter(|(recorder, _)| recorder.episodes() > self.saved)
        {
            if path.is_file() && fingerprint(path) != self.on_disk {
                let stem = path.file_stem().unwrap_or_default().display().to_string();
                let free = (2..)
                    .map(|number| path.with_file_name(format!("{stem}-{number}.hdf5")))
                    .find(|other| !other.exists());
                note(&format!(
                    "warning: another program has written {}, so it is left as it is",
                    path.display()
                ));
                *path = free.context("no name is free")?;
            }
            recorder.save(path)?;
            (self.saved, self.on_disk) = (recorder.episodes(), fingerprint(path));
        }
        Ok(())
    }

    pub fn path(&self) -> Option<&Path> {
        self.record.as_ref().map(|(_, path)| &**path)
    }

    /// Counts the episodes and the steps that were kept.
    pub fn kept(&self) -> (usize, usize) {
        self.record.as_ref().map_or((0, 0), |(recorder, _)| (recorder.episodes(), recorder.steps()))
    }

    /// Takes one control step if anyone acts, and tells whether there is a step to show. A fault ends only the
    /// episode, which can still be kept.
    pub fn advance(&mut self, ahead: Vec3) -> bool {
        self.try_advance(ahead).unwrap_or_else(|error| {
            self.playing.has_ended |= !matches!(self.mode, Mode::Slid(_));
            self.give_to_keys();
            self.message = format!("{error:#}");
            false
        })
    }

    fn try_advance(&mut self, ahead: Vec3) -> Result<bool> {
        let (rest, settling_steps) = (self.steps_in(PREVIEW_REST), self.steps_in(SETTLING));
        let (spec, Playing { observation, states, has_ended, .. }) = (self.task.spec(), &self.playing);
        let mut action = vec![0.0; spec.actions.len()];
        self.environment.measure_pose(&mut action);
        let chosen = match (&mut self.mode, &mut self.policy, &mut self.sliders) {
            (Mode::Slid(values), _, Some(sliders)) => {
                self.mode = Mode::Preview(sliders.preview(values, &states[1])?, 0);
                return Ok(true);
            }
            (Mode::Preview(preview, step), ..) => {
                *step = (*step + 1) % (preview.actions.len() + rest);
                return Ok(true);
            }
            _ if *has_ended => return Ok(false),
            (Mode::Keys { settling }, ..) => {
                *settling = if self.keys.are_active() { 1 + settling_steps } else { *settling };
                if *settling == 0 {
                    return Ok(false);
                }
                *settling -= 1;
                self.keys.act(ahead, &mut action)?;
                Some(action)
            }
            (Mode::Policy, Some(policy), _) => {
                self.environment.instruction().iter().try_for_each(|sentence| policy.instruct(sentence))?;
                let sensed = &observation[..self.task.sensed().observation_size()];
                policy.act(sensed, &action, self.environment.images()?)?.map(|own| {
                    spec.actions
                        .iter()
                        .zip(own)
                        .map(|(column, value)| column.actuation.shrink(value))
                        .collect()
                })
            }
            (Mode::Skill(actions), ..) => actions.next(),
            _ => None,
        };
        let Some(action) = chosen else {
            if matches!(self.mode, Mode::Policy) {
                self.message = "the policy has finished".to_owned();
            }
            self.give_to_keys();
            return Ok(false);
        };
        self.playing.step(&mut *self.environment, &action)?;
        if !matches!(self.mode, Mode::Keys { .. }) {
            self.keys.take_over(&action);
        }
        if self.playing.has_ended {
            self.message = "the episode has ended".to_owned();
        } else if self.saved == self.kept().0 {
            // Only a failure to save stays on show.
            self.message.clear();
        }
        Ok(true)
    }

    /// Returns the two states between which the step on show runs.
    pub fn shot(&self) -> [&Snapshot; 2] {
        match &self.mode {
            Mode::Preview(Preview { states, .. }, step) => {
                [0, 1].map(|end| &states[(step + end).min(states.len() - 1)])
            }
            _ => self.playing.states.each_ref(),
        }
    }

    /// Returns all that the page shows beside the picture.
    pub fn status(&self) -> Value {
        let Playing { placement, trace, observation, latest, .. } = &self.playing;
        let (mut legend, words) = (self.keys.legend(), str::to_owned);
        let is_preview = matches!(self.mode, Mode::Slid(_) | Mode::Preview(..));
        legend.push((vec!["ShiftLeft"], words("hold to move slowly")));
        legend.extend(self.keys.choice().map(|choice| (vec!["Digit1", "Digit2"], choice)));
        let mut buttons = match self.record {
            Some(_) => vec![(KEEP, "Keep"), (DISCARD, "Discard")],
            None => vec![(KEEP, "Next episode")],
        };
        let policy = if matches!(self.mode, Mode::Policy) { "Take over" } else { "Hand to the policy" };
        buttons.extend(self.policy.is_some().then_some((POLICY, policy)));
        buttons.extend(
            [(RUN_SKILL, "Run this skill"), (CLOSE_PREVIEW, "Close preview")]
                .into_iter()
                .filter(|_| is_preview),
        );
        let mut values = observation.iter();
        let groups = self.task.spec().observations.iter();
        let groups =
            groups.map(|group| (&group.name, Vec::from_iter(values.by_ref().take(group.columns.len()))));
        json!({
            "task": trace.instruction.iter().fold(self.task.spec().name.clone(), |name, told| format!("{name}: {told}")),
            "actor": match self.mode {
                Mode::Keys { .. } => "you",
                Mode::Policy => "the policy",
                Mode::Slid(_) | Mode::Preview(..) => "a preview",
                Mode::Skill(_) => "a skill",
            },
            "episode": placement.episode + 1,
            "steps": trace.rewards.len(),
            "reward": latest.reward,
            "return": trace.rewards.iter().sum::<f32>(),
            "success": latest.success,
            "kept": self.record.as_ref().map(|_| self.saved),
            "message": self.message,
            "legend": legend,
            "buttons": buttons,
            "sliders": self.sliders.as_ref().map(Sliders::describe),
            "observation": Vec::from_iter(groups),
        })
    }
}
