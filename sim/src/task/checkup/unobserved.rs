//! Finds what `[reset]` draws at random and no observation shows.

use anyhow::Result;
use glam::{DQuat, DVec3};

use super::report::Checkup;
use crate::mujoco::Simulation;
use crate::render::cameras::Cameras;
use crate::scene::Scene;
use crate::task::file::lookup::Lookup;
use crate::task::file::resets::Resets;

/// Things are moved by this many metres or radians, and properties by this share, to see if that shows.
const NUDGE: f64 = 0.1;

impl Checkup {
    /// A place that is hidden is a problem. A policy is often meant to be robust to turns and physical properties, so
    /// those get a note. Turns that look like degrees are reported too.
    pub(super) fn check_draws(
        &mut self,
        resets: &Resets,
        lookup: &Lookup,
        scene: &Scene,
        mut simulation: Simulation,
    ) -> Result<()> {
        let start = simulation.state();
        let mut cameras = scene.rig.as_ref().map(Cameras::new).transpose()?;
        let mut observe = |change: &dyn Fn(&mut Simulation)| {
            simulation.set_state(&start)?;
            simulation.refresh()?;
            change(&mut simulation);
            simulation.refresh()?;
            scene.sense(&mut simulation)?;
            let mut observation = scene.observation(&simulation, &[]);
            if let Some(cameras) = &mut cameras {
                observation.extend(cameras.draw(&simulation.state())?.into_iter().map(f32::from));
            }
            anyhow::Ok(observation)
        };
        let before = observe(&|_| {})?;
        let mut is_hidden = |change: &dyn Fn(&mut Simulation)| {
            anyhow::Ok(observe(change)?.iter().zip(&before).all(|(now, before)| (now - before).abs() < 1e-6))
        };
        let mut places = Vec::new();
        let mut others = Vec::new();
        for (name, span) in &resets.joints {
            let position = lookup.joint(name)?.position;
            if span.is_range() && is_hidden(&|state| state.positions_mut()[position] += NUDGE)? {
                places.push(name.to_string());
            }
        }
        for (name, placing) in &resets.bodies {
            let body = lookup.body(name)?;
            let mut hidden = Vec::new();
            let mut is_seen = false;
            for (index, key, span) in placing.coordinates() {
                if index >= 3 && span.0.iter().any(|end| end.abs() > 6.5) {
                    self.problems
                        .push(format!("the {key} of {name} goes past a full turn. Give it in radians"));
                }
                let (shift, turn) = match index {
                    _ if !span.is_range() => continue,
                    ..3 => (NUDGE * DVec3::AXES[index], DQuat::IDENTITY),
                    _ => (DVec3::ZERO, DQuat::from_axis_angle(DVec3::AXES[5 - index], NUDGE)),
                };
                match is_hidden(&|state| {
                    state.place(body, state.body_position(body) + shift, turn * state.body_orientation(body))
                })? {
                    true => hidden.push((index, key)),
                    false => is_seen = true,
                }
            }
            if is_seen {
                for (index, key) in hidden {
                    if index < 3 { &mut places } else { &mut others }.push(format!("the {key} of {name}"));
                }
            } else if !hidden.is_empty() {
                places.push(name.to_string());
            }
            for (key, property, span) in placing.properties() {
                let nudge = |state: &mut Simulation| {
                    let value = state.property(body, property).map_or(1.0, |value| value[0]);
                    state.set_property(body, property, &[value * (1.0 + NUDGE) + 1e-3]);
                };
                if span.is_range() && is_hidden(&nudge)? {
                    others.push(format!("the {key} of {name}"));
                }
            }
        }
        self.problems.extend(places.iter().map(|name| {
            format!("{name} starts at random and is never observed, so a policy must guess. Add it under [observe]")
        }));
        self.notes.extend(others.iter().map(|name| {
            format!("{name} is drawn at random and is never observed, so one behaviour must suit every draw")
        }));
        Ok(())
    }
}
