//! Writes a first task file for a model, from the model's own names.

mod effector;
mod gripper;
mod hand;
mod start;
mod survey;

use std::fmt::{Display, Write};
use std::path::Path;

use anyhow::Result;
use glam::DVec3;
use itertools::{Itertools, chain};
use toml_writer::{ToTomlKey, ToTomlValue, TomlStringBuilder};

use super::cache;
use crate::mujoco::Geom;

use gripper::Gripper;
use hand::Hand;
use survey::Survey;

/// Objects are drawn this many metres either way, and lifted this high, for an arm of size 1.
const SCATTER: f64 = 0.08;
const LIFT: f64 = 0.1;
/// A point within this many metres of its goal is there.
const NEAR: f64 = 0.06;

/// Quotes a name, which may hold any character.
fn quoted(name: &str) -> String {
    TomlStringBuilder::new(name).as_basic().to_toml_value()
}

fn list(items: impl IntoIterator<Item: Display>) -> String {
    format!("[{}]", items.into_iter().format(", "))
}

fn names<'a>(all: impl IntoIterator<Item = &'a String>) -> String {
    list(all.into_iter().map(|name| quoted(name)))
}

fn number(value: f64) -> String {
    ((value * 1e4).round() / 1e4 + 0.0).to_string()
}

/// Rounds one end of a range toward the other, so that it stays within the range.
fn inward(end: f64, other: f64) -> String {
    let rounded = if end < other { (end * 1e4 - 1e-8).ceil() } else { (end * 1e4 + 1e-8).floor() };
    number(rounded / 1e4)
}

fn thousandths(value: f64) -> String {
    number((value * 1e3).round() / 1e3)
}

fn vector(value: DVec3) -> String {
    list(value.to_array().map(thousandths))
}

/// Returns the text of a task file for the model at `path`. The file will call it `model_key`.
pub fn draft_task(path: &Path, model_key: &str) -> Result<String> {
    let model = cache::read(path)?.compile("")?;
    let survey @ Survey { size, .. } = &Survey::of(&model)?;
    let timestep = model.timestep();
    let rate_hz = 1.0 / ((0.1 / timestep).round().max(1.0) * timestep);
    let horizon = if survey.grasps() && !survey.goals.is_empty() { 100 } else { 50 };
    let (success, rewards) = survey.aim();

    let mut text = format!(
        "# Lengths are in metres and angles in radians. `zpolicy task check` tests this file.\n\
         model = {}\n\
         rate_hz = {}\n\
         horizon = {horizon}  # control steps\n",
        quoted(model_key),
        thousandths(rate_hz)
    );
    if timestep < 0.005 && (1.0 / rate_hz / 0.005).fract().abs() < 1e-6 {
        writeln!(
            text,
            "# Training may take longer steps than the model's {timestep} s. Check that grasps still hold.\n\
             # fast = '<option timestep=\"0.005\" integrator=\"implicitfast\"/>'"
        )?;
    }
    writeln!(text, "\n{success}")?;
    survey.control(&mut text)?;
    survey.observe(&mut text)?;
    let sensors = model.sensor_names();
    if !sensors.is_empty() {
        writeln!(text, "# sensors = {}", names(&sensors))?;
    }
    survey.reset(&mut text)?;
    writeln!(text, "\n[rewards]  # With task.reward=sparse, only success is paid.\n{rewards}")?;

    let aim = survey.objects.first().or(survey.goals.first());
    let focus = aim.map_or(survey.tip, |object| object.1);
    let ahead = (focus - survey.base).with_z(0.0).normalize_or(DVec3::X);
    let target = match aim {
        Some(_) => focus.lerp(survey.base, 0.25) + 0.2 * size * DVec3::Z,
        None => focus.midpoint(survey.base),
    };
    let eye = target + size * (1.4 * ahead + 0.6 * ahead.cross(DVec3::Z) + 0.9 * DVec3::Z);
    writeln!(text, "[camera]\neye = {}\ntarget = {}", vector(eye), vector(target))?;
    // robosuite's models collide in group 0 and show in group 1.
    let colliding = model.visuals(&[0]);
    let showing = model.visuals(&[1]);
    let has_twin = |geom: Geom| showing.iter().any(|shown| model.body_of(shown.geom) == model.body_of(geom));
    if 2 * colliding.iter().filter(|visual| has_twin(visual.geom)).count() > colliding.len() {
        writeln!(text, "groups = [1, 2]  # Group 0 has the shapes that only collide.")?;
    }
    Ok(text)
}

impl Survey<'_> {
    fn metres(&self, for_unit_arm: f64) -> String {
        thousandths(for_unit_arm * self.size)
    }

    fn grasps(&self) -> bool {
        self.hands.first().is_some_and(|hand| hand.arm.gripper.is_some()) && !self.objects.is_empty()
    }

    /// Returns `success` and the reward terms of the fullest task that the model has the parts for.
    fn aim(&self) -> (String, String) {
        let Self { hands, objects, goals, joints, .. } = self;
        let hand = hands.first().map_or(String::new(), |hand| quoted(&hand.arm.name));
        let near = self.metres(NEAR);
        let wide = self.metres(2.5 * NEAR);
        // The hand goes to the first object, or else to the first goal.
        let mut things = objects.iter().take(1).chain(goals.first()).map(|(name, at)| (quoted(name), at.z));
        let Some((object, height)) = things.next().filter(|_| !hands.is_empty()) else {
            return (
                "# No arm with an object or a goal was found, so there is no `success`, and the reward only turns a joint.\n\
                 # For more, include the model in a scene that has a body with a <freejoint/> or mocap=\"true\"."
                    .to_owned(),
                format!("turn = {{ joint = {} }}\n", quoted(&joints[0].0)),
            );
        };
        let gap = format!("distance = [{hand}, {object}]");
        let held = format!("grasp = [{hand}, {object}]");
        let there = things.next().map(|(goal, _)| format!("distance = [{object}, {goal}]"));
        let mut rewards = format!("reach = {{ {gap}, within = {wide} }}\n");
        if self.grasps() {
            rewards += &format!("close = {{ {gap}, within = {} }}\nhold = {{ {held} }}\n", self.metres(0.04));
        }
        let success = match there {
            Some(there) if self.grasps() => {
                rewards += &format!(
                    "carry = {{ {there}, within = {wide}, weight = 3 }}\ndone = {{ success = true, weight = 5 }}\n"
                );
                format!("[{{ {there}, below = {near} }}, {{ contact = [{hand}, {object}], not = true }}]")
            }
            Some(there) => {
                rewards += &format!("push = {{ {there}, within = {wide}, weight = 3 }}\n");
                format!("{{ {there}, below = {near} }}")
            }
            None if self.grasps() => {
                let lift = LIFT * self.size;
                let range = list([height, height + 1.5 * lift].map(number));
                let weight = (2.0 / lift).round();
                rewards += &format!(
                    "lift = {{ height = {object}, clip = {range}, weight = {weight}, when = {{ {held} }} }}\n"
                );
                format!("[{{ height = {object}, above = {} }}, {{ {held} }}]", number(height + lift))
            }
            None => format!("{{ {gap}, below = {near} }}"),
        };
        (format!("success = {success}"), rewards)
    }

    fn control(&self, text: &mut String) -> std::fmt::Result {
        let Self { grippers, hands, .. } = self;
        writeln!(text, "\n[control]  # Every other joint that has an actuator takes a speed.")?;
        for Gripper { name, fingers } in grippers {
            writeln!(
                text,
                "grippers.{} = {{ actuators = {}, open = {}, closed = {} }}",
                name.to_toml_key(),
                names(fingers.iter().map(|finger| &finger.actuator.name)),
                list(fingers.iter().map(|finger| inward(finger.open, finger.closed))),
                list(fingers.iter().map(|finger| inward(finger.closed, finger.open)))
            )?;
        }
        if !hands.is_empty() {
            writeln!(
                text,
                "# Inverse kinematics moves a hand's point. It should be where a held object's centre is."
            )?;
        }
        for Hand { point, offset, approach, arm } in hands {
            if arm.has_fixed_jaw {
                writeln!(
                    text,
                    "# One jaw is fixed, so the point should be off it by a little over half an object's width."
                )?;
            }
            write!(
                text,
                "hands.{} = {{ point = {}, offset = {}",
                arm.name.to_toml_key(),
                quoted(point),
                vector(*offset)
            )?;
            if let Some(axis) = approach {
                write!(text, ", approach = {}", vector(*axis))?;
            }
            if let Some(gripper) = arm.gripper.as_ref().filter(|_| grippers.len() > 1 || hands.len() > 1) {
                write!(text, ", gripper = {}", quoted(gripper))?;
            }
            writeln!(text, " }}")?;
        }
        Ok(())
    }

    fn observe(&self, text: &mut String) -> std::fmt::Result {
        let hands = Vec::from_iter(self.hands.iter().map(|hand| quoted(&hand.arm.name)));
        let things = Vec::from_iter(self.objects.iter().chain(&self.goals).map(|(name, _)| quoted(name)));
        let objects = &things[..self.objects.len()];
        let from_hands = hands.iter().filter_map(|hand| Some(format!("[{hand}, {}]", things.first()?)));
        let positions = list(chain!(&hands, &things));
        let orientations = list(chain!(&hands, objects));
        let offsets = list(from_hands.chain(things.windows(2).map(list)));
        writeln!(
            text,
            "\n[observe]  # The controlled joints and the grippers are always observed.\n\
             positions = {positions}\n\
             orientations = {orientations}\n\
             offsets = {offsets}"
        )?;
        if !objects.is_empty() {
            writeln!(text, "# velocities = {}", list(objects))?;
        }
        Ok(())
    }

    fn reset(&self, text: &mut String) -> std::fmt::Result {
        let Self { joints, objects, goals, keyframe, .. } = self;
        writeln!(text, "\n[reset]  # A pair of numbers is a range to draw from.")?;
        match keyframe {
            Some(name) => writeln!(text, "keyframe = {}", quoted(name))?,
            None => joints.iter().try_for_each(|(name, at)| {
                writeln!(text, "joints.{} = {}", name.to_toml_key(), number(*at))
            })?,
        }
        writeln!(text, "noise = 0.02")?;
        let around = |at: f64| list([-1.0, 1.0].map(|side| thousandths(at + side * SCATTER * self.size)));
        if !objects.is_empty() {
            writeln!(text, "# A body may also draw its scale, mass and friction.")?;
        }
        for (bodies, turn) in [(objects, ", yaw = [-0.5, 0.5]"), (goals, "")] {
            for (name, at) in bodies {
                writeln!(
                    text,
                    "bodies.{} = {{ x = {}, y = {}{turn} }}",
                    name.to_toml_key(),
                    around(at.x),
                    around(at.y)
                )?;
            }
        }
        // Any two can be drawn apart. More may not fit, so they count only if the model has them apart.
        let mut points: Vec<&(String, DVec3)> = Vec::new();
        for point in objects.iter().chain(goals) {
            if points.len() < 2
                || points.iter().all(|other| other.1.distance(point.1) >= 1.5 * NEAR * self.size)
            {
                points.push(point);
            }
        }
        if points.len() > 1 {
            writeln!(
                text,
                "apart = {{ points = {}, distance = {} }}",
                names(points.iter().map(|point| &point.0)),
                self.metres(1.5 * NEAR)
            )?;
        }
        Ok(())
    }
}
