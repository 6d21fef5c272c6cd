//! Finds what `[reset]` draws at random and no observation shows.

use anyhow::Result;
use glam::{DQuat, DVec3};

use super::TaskFile;
use super::lookup::Lookup;
use super::spec::Span;
use crate::mujoco::Simulation;

/// Things are moved by this many metres or radians, and properties by this share, to see if that shows.
const NUDGE: f64 = 0.1;

#[derive(Default)]
pub struct Unobserved {
    /// These are joints, and bodies or single coordinates of them. A policy can only guess where they are.
    pub places: Vec<String>,
    /// These are turns and physical properties, which a policy is often meant to be robust to.
    pub others: Vec<String>,
}

impl TaskFile {
    pub fn unobserved(
        &self,
        simulation: &mut Simulation,
        observe: impl Fn(&mut Simulation) -> Result<Vec<f32>>,
    ) -> Result<Unobserved> {
        let model = simulation.model().clone();
        let start = simulation.state();
        let mut found = Unobserved::default();
        let lookup = Lookup::new(&model, &self.text);
        let mut is_hidden = |change: &dyn Fn(&mut Simulation)| {
            simulation.set_state(&start)?;
            simulation.refresh()?;
            let before = observe(simulation)?;
            change(simulation);
            simulation.refresh()?;
            anyhow::Ok(
                observe(simulation)?.iter().zip(before).all(|(now, before)| (now - before).abs() < 1e-6),
            )
        };
        let is_drawn = |span: &Span| span.0[0] < span.0[1];
        for (name, _) in self.spec.reset.joints.iter().filter(|(_, span)| is_drawn(span)) {
            let position = lookup.joint(name)?.position;
            found.places.extend(
                is_hidden(&|state| state.positions_mut()[position] += NUDGE)?.then(|| name.to_string()),
            );
        }
        for (name, placing) in &self.spec.reset.bodies {
            let body = lookup.body(name)?;
            let mut hidden = Vec::new();
            let mut is_seen = false;
            let coordinates = placing.coordinates().into_iter().enumerate();
            for (index, (key, _)) in coordinates.filter(|(_, (_, span))| span.as_ref().is_some_and(is_drawn))
            {
                // Yaw, pitch and roll follow x, y and z, and turn about them in reverse order.
                let (shift, turn) = match index {
                    ..3 => (NUDGE * DVec3::AXES[index], DQuat::IDENTITY),
                    _ => (DVec3::ZERO, DQuat::from_axis_angle(DVec3::AXES[5 - index], NUDGE)),
                };
                let nudge = |state: &mut Simulation| {
                    state.place(body, state.body_position(body) + shift, turn * state.body_orientation(body));
                };
                match is_hidden(&nudge)? {
                    true => hidden.push((index < 3, format!("the {key} of {name}"))),
                    false => is_seen = true,
                }
            }
            if !is_seen && !hidden.is_empty() {
                hidden = vec![(true, name.to_string())];
            }
            for (key, property, _) in placing.properties().filter(|(.., span)| is_drawn(span)) {
                let nudge = |state: &mut Simulation| {
                    let value = state.property(body, property).map_or(1.0, |value| value[0]);
                    state.set_property(body, property, &[value * (1.0 + NUDGE) + 1e-3]);
                };
                hidden.extend(is_hidden(&nudge)?.then(|| (false, format!("the {key} of {name}"))));
            }
            for (is_place, words) in hidden {
                if is_place { &mut found.places } else { &mut found.others }.push(words);
            }
        }
        Ok(found)
    }
}
