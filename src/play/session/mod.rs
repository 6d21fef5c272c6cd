//! Who acts in the episode that is under way, and what each key does.

mod status;
mod verdicts;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use glam::Vec3;
use zpolicy_downstream::RemoteControl;
use zpolicy_sim::{Environment, Placement, Snapshot, Split, Task};
use zpolicy_skills::Skills;

use super::episode::Episode;
use super::keys::Keys;
use super::record::Record;
use super::sliders::{Preview, Sliders};
use crate::config::Config;
use crate::process::warn;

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
/// The page sends these two as if they were keys.
const UNDO: &str = "Undo";
const SAVE: &str = "Save";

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
    /// The sliders' skill is yet to be worked out. It is then run, or else previewed.
    Slid {
        runs: bool,
    },
    /// The episode stands still, and this step of the preview is shown.
    Preview(Preview, usize),
    /// These actions of a skill are yet to be taken.
    Skill(std::vec::IntoIter<Vec<f32>>),
}

pub struct Session {
    pub keys: Keys,
    pub task: Arc<Task>,
    environment: Box<dyn Environment>,
    policy: Option<RemoteControl>,
    sliders: Option<Sliders>,
    record: Option<Record>,
    /// An undo goes back to the last of these.
    decided: Vec<Episode>,
    playing: Episode,
    /// An undo interrupted these. The last comes next.
    waiting: Vec<Episode>,
    mode: Mode,
    /// This tells of the latest event, and goes with the next. What lasts has its own field in the status.
    message: String,
}

impl Session {
    pub fn new(task: &Arc<Task>, config: &Config, players: Players, record: Option<PathBuf>) -> Result<Self> {
        let mut environment = task.environment()?;
        let first = Placement { split: Split::Recording { seed: config.seed }, episode: 0 };
        let skills = players.skills.filter(|skills| !skills.description.architecture.is_flat());
        let sliders = skills.and_then(|skills| {
            Sliders::new(skills, task, &config.skills)
                .context("there are no sliders for these skills")
                .map_err(warn)
                .ok()
        });
        Ok(Self {
            keys: Keys::new(task, &config.skills)?,
            playing: Episode::start(&mut *environment, first)?,
            mode: if players.policy.is_some() { Mode::Policy } else { Mode::Keys { settling: 0 } },
            sliders,
            record: record.map(|path| Record::new(task, path)).transpose()?,
            policy: players.policy,
            task: task.clone(),
            environment,
            decided: Vec::new(),
            waiting: Vec::new(),
            message: String::new(),
        })
    }

    fn steps_in(&self, seconds: f64) -> usize {
        (seconds * self.task.spec().rate_hz).ceil() as usize
    }

    /// Returns whether the key should act at once, and not at the next step.
    pub fn press(&mut self, code: &str) -> Result<bool> {
        let drives = self.keys.drives(code);
        let has_ended = self.playing.ending.is_some();
        match (code, &mut self.mode) {
            (KEEP, _) if self.record.is_some() => self.keep()?,
            (KEEP | DISCARD, _) => self.discard()?,
            (UNDO, _) => self.undo()?,
            (SAVE, _) => self.record.iter_mut().for_each(|record| _ = record.save()),
            _ if has_ended && (drives || [POLICY, RUN_SKILL].contains(&code)) => {}
            (POLICY, Mode::Policy) | (CLOSE_PREVIEW, Mode::Slid { .. } | Mode::Preview(..)) => {
                self.give_to_keys();
            }
            (POLICY, _) if self.policy.is_some() => {
                self.message.clear();
                self.give_to_policy();
            }
            (RUN_SKILL, _) if self.sliders.is_some() => self.mode = Mode::Slid { runs: true },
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

    pub fn slide(&mut self, values: &[f32]) {
        if let Some(sliders) = &mut self.sliders {
            sliders.set(values);
            if self.playing.ending.is_none() {
                self.mode = Mode::Slid { runs: false };
            }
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
        self.mode = Mode::Policy;
    }

    /// Takes one control step if anyone acts, and tells whether there is a step to show. A fault ends only the
    /// episode, which can still be kept.
    pub fn advance(&mut self, ahead: Vec3) -> bool {
        self.try_advance(ahead).unwrap_or_else(|error| {
            match self.mode {
                Mode::Slid { .. } => self.message = format!("{error:#}"),
                _ => self.playing.ending = Some(format!("{error:#}")),
            }
            self.give_to_keys();
            false
        })
    }

    fn try_advance(&mut self, ahead: Vec3) -> Result<bool> {
        if self.playing.ending.is_some() {
            return Ok(false);
        }
        let rest = self.steps_in(PREVIEW_REST);
        let settling_steps = self.steps_in(SETTLING);
        let spec = self.task.spec();
        let Episode { observation, states, .. } = &self.playing;
        let mut action = vec![0.0; spec.actions.len()];
        self.environment.measure_pose(&mut action);
        let chosen = match (&mut self.mode, &mut self.policy, &mut self.sliders) {
            (Mode::Slid { runs: true }, _, Some(sliders)) => {
                self.mode = Mode::Skill(sliders.preview(&states[1])?.actions.into_iter());
                return self.try_advance(ahead);
            }
            (Mode::Slid { runs: false }, _, Some(sliders)) => {
                self.mode = Mode::Preview(sliders.preview(&states[1])?, 0);
                return Ok(true);
            }
            (Mode::Preview(preview, step), ..) => {
                *step = (*step + 1) % (preview.actions.len() + rest);
                return Ok(true);
            }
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
                policy.act(observation, &action, Ok(|| self.environment.images()))?.map(|own| {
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
        let is_policy = matches!(self.mode, Mode::Policy);
        let Some(action) = chosen else {
            if is_policy {
                self.message = "The policy has reached its horizon. P gives it another.".to_owned();
            }
            self.give_to_keys();
            return Ok(false);
        };
        self.playing.step(&self.task, &mut *self.environment, &action)?;
        // A policy starts by itself, and must not wipe out the word on the episode before.
        if !is_policy {
            self.playing.is_users = true;
            self.message.clear();
        }
        if self.playing.ending.is_some() {
            self.give_to_keys();
        } else if !matches!(self.mode, Mode::Keys { .. }) {
            self.keys.take_over(&action);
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
}
