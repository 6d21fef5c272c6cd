//! Turns the keys that are held into a robot's actions.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use glam::Vec3;
use itertools::Itertools;
use zpolicy_downstream::{HandDriver, HandStep};
use zpolicy_sim::{ActionColumn, Actuation, Task};
use zpolicy_skills::SkillsConfig;

/// A hand moves at this many m/s for an arm of size 1, and turns at this many rad/s.
const HAND_SPEED: f32 = 0.2;
const TURN_SPEED: f32 = 0.8;
/// A joint of a robot with no hand gets this share of its full action.
const JOINT_SHARE: f32 = 0.4;
/// Shift slows every motion to this share.
const SLOW: f32 = 0.25;

/// Each pair of keys moves a hand one way and back: away, left and up, and then turns about those three.
const HAND_KEYS: [([&str; 2], &str); 6] = [
    (["KeyW", "KeyS"], "away, nearer"),
    (["KeyA", "KeyD"], "left, right"),
    (["KeyR", "KeyF"], "up, down"),
    (["KeyJ", "KeyL"], "tilt sideways"),
    (["KeyK", "KeyI"], "tilt forward, back"),
    (["KeyQ", "KeyE"], "turn left, right"),
];
const JOINT_KEYS: [[&str; 2]; 9] = [
    ["KeyQ", "KeyA"],
    ["KeyW", "KeyS"],
    ["KeyE", "KeyD"],
    ["KeyR", "KeyF"],
    ["KeyT", "KeyG"],
    ["KeyY", "KeyH"],
    ["KeyU", "KeyJ"],
    ["KeyI", "KeyK"],
    ["KeyO", "KeyL"],
];
const GRIP: &str = "Space";
const SHIFTS: [&str; 2] = ["ShiftLeft", "ShiftRight"];
const WAIT: &str = "Period";

pub struct Keys {
    actions: Vec<ActionColumn>,
    seconds: f32,
    driver: Option<HandDriver>,
    /// This is the hand that the keys move, or else the bank of nine actions.
    chosen: usize,
    /// Each action has a flag, which counts only for a gripper.
    closed: Vec<bool>,
    held: BTreeSet<String>,
    /// These went down since the last step. They count for the next, even if they are already up.
    tapped: BTreeSet<String>,
}

impl Keys {
    pub fn new(task: &Arc<Task>, config: &SkillsConfig) -> Result<Self> {
        let actions = task.spec().actions.clone();
        Ok(Self {
            driver: task.has_hands().then(|| HandDriver::new(task, config)).transpose()?,
            seconds: task.spec().rate_hz.recip() as f32,
            closed: vec![false; actions.len()],
            actions,
            chosen: 0,
            held: BTreeSet::new(),
            tapped: BTreeSet::new(),
        })
    }

    /// Takes the robot as it is, after `action` by someone else. That is empty at the start of an episode.
    pub fn take_over(&mut self, action: &[f32]) {
        self.driver.iter_mut().for_each(HandDriver::forget);
        self.closed =
            (0..self.actions.len()).map(|slot| action.get(slot).is_some_and(|&value| value > 0.0)).collect();
    }

    /// Lists the actions that are grippers, or else those that are not.
    fn slots(&self, are_grippers: bool) -> Vec<usize> {
        self.actions
            .iter()
            .positions(|column| (column.actuation == Actuation::Gripper) == are_grippers)
            .collect()
    }

    /// Pairs the keys of the chosen bank with the actions that they drive, for a robot with no hand.
    fn bank(&self) -> impl Iterator<Item = ([&'static str; 2], usize)> {
        JOINT_KEYS.into_iter().zip(self.slots(false).into_iter().skip(self.chosen * JOINT_KEYS.len()))
    }

    fn choices(&self) -> usize {
        self.driver
            .as_ref()
            .map_or(self.slots(false).len().div_ceil(JOINT_KEYS.len()), |driver| driver.hands().len())
    }

    fn grippers(&self) -> Vec<usize> {
        match &self.driver {
            Some(driver) => driver.hands()[self.chosen].gripper.into_iter().collect(),
            None => self.slots(true),
        }
    }

    /// Lists each group of keys with what it does.
    pub fn legend(&self) -> Vec<(Vec<&'static str>, String)> {
        let mut lines: Vec<_> = match self.driver {
            Some(_) => HAND_KEYS.map(|(pair, words)| (pair.to_vec(), words.to_owned())).into(),
            None => {
                self.bank().map(|(pair, slot)| (pair.to_vec(), self.actions[slot].name.clone())).collect()
            }
        };
        if let Some(&slot) = self.grippers().first() {
            lines.push((vec![GRIP], if self.closed[slot] { "open" } else { "close" }.to_owned()));
        }
        lines.push((vec![WAIT], "let time pass".to_owned()));
        lines
    }

    /// Says what the number keys choose among, if there is a choice.
    pub fn choice(&self) -> Option<String> {
        let name = self.driver.as_ref().map_or("joints", |driver| &driver.hands()[self.chosen].name);
        (self.choices() > 1).then(|| format!("{name}, {} of {}", self.chosen + 1, self.choices()))
    }

    /// Tells whether this key acts on the robot.
    pub fn drives(&self, code: &str) -> bool {
        self.legend().iter().any(|(codes, _)| codes.contains(&code))
    }

    pub fn press(&mut self, code: &str) {
        let number = code.strip_prefix("Digit").and_then(|digit| digit.parse::<usize>().ok()?.checked_sub(1));
        self.chosen = number.filter(|&number| number < self.choices()).unwrap_or(self.chosen);
        if code == GRIP {
            self.grippers().into_iter().for_each(|slot| self.closed[slot] ^= true);
        }
        if self.drives(code) {
            let shifts = self.held.iter().filter(|held| SHIFTS.contains(&held.as_str())).cloned();
            self.tapped.extend(shifts.chain([code.to_owned()]));
        }
        if self.drives(code) && code != GRIP || SHIFTS.contains(&code) {
            self.held.insert(code.to_owned());
        }
    }

    pub fn release(&mut self, code: &str) {
        self.held.remove(code);
    }

    pub fn release_all(&mut self) {
        self.held.clear();
        self.tapped.clear();
    }

    /// Lets go of every key but Shift.
    pub fn stop_driving(&mut self) {
        self.held.retain(|code| SHIFTS.contains(&code.as_str()));
        self.tapped.clear();
    }

    /// Tells whether any key asks for a step.
    pub fn are_active(&self) -> bool {
        !self.tapped.is_empty() || self.held.iter().any(|code| self.drives(code))
    }

    /// `action` comes in holding the measured pose. `ahead` is the world's axis that leads away from the viewer.
    pub fn act(&mut self, ahead: Vec3, action: &mut [f32]) -> Result<()> {
        let tapped = std::mem::take(&mut self.tapped);
        let is_down = |code: &str| self.held.contains(code) || tapped.contains(code);
        let pace = if SHIFTS.into_iter().any(is_down) { SLOW } else { 1.0 };
        let axis = |[more, less]: [&str; 2]| pace * (f32::from(is_down(more)) - f32::from(is_down(less)));
        let [away, left, up, roll, pitch, yaw] = HAND_KEYS.map(|(pair, _)| axis(pair));
        let Some(driver) = &mut self.driver else {
            action.fill(0.0);
            for (pair, slot) in self.bank() {
                action[slot] =
                    axis(pair) * if self.actions[slot].actuation.is_direct() { 1.0 } else { JOINT_SHARE };
            }
            for slot in self.grippers() {
                action[slot] = if self.closed[slot] { 1.0 } else { -1.0 };
            }
            return Ok(());
        };
        let in_world =
            |x: f32, y: f32, z: f32| (x * ahead + y * Vec3::Z.cross(ahead) + z * Vec3::Z) * self.seconds;
        let steps = driver.hands().iter().enumerate().map(|(index, hand)| {
            let share = f32::from(index == self.chosen);
            HandStep {
                shift: in_world(away, left, up) * share * HAND_SPEED * hand.size,
                turn: in_world(roll, pitch, yaw) * share * TURN_SPEED,
                is_closed: hand.gripper.is_some_and(|slot| self.closed[slot]),
            }
        });
        driver.act(&steps.collect_vec(), action)
    }
}
