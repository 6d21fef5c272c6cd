//! `[reset.bodies]` and `reset.apart`: where bodies start, and what they are made of.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use glam::{DQuat, DVec3};
use itertools::Itertools;
use rand_chacha::ChaCha8Rng;
use serde::Deserialize;
use toml::Spanned;

use super::lookup::Lookup;
use super::values::{Name, Number, OneOrMore, Span};
use crate::environment::Placement;
use crate::mujoco::{Body, Model, Point, Property, Simulation};
use crate::scene::{Reset, uniform};

/// At least `MIN_ACCEPTED` of `TRIAL_DRAWS` placings must keep their distances. A reset then all but never
/// runs out of `MAX_DRAWS`.
const TRIAL_DRAWS: usize = 2000;
const MIN_ACCEPTED: usize = 10;
const MAX_DRAWS: usize = 100_000;

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Placing {
    x: Option<Span>,
    y: Option<Span>,
    z: Option<Span>,
    yaw: Option<Span>,
    pitch: Option<Span>,
    roll: Option<Span>,
    scale: Option<Span>,
    mass: Option<Span>,
    friction: Option<Span>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Apart {
    points: Vec<Name>,
    distance: Number,
}

impl Placing {
    /// Lists the coordinates that are given: along x, y and z, and then about z, y and x. Each has its index in that
    /// order, and its key.
    pub fn coordinates(&self) -> impl Iterator<Item = (usize, &str, Span)> {
        let spans = [self.x, self.y, self.z, self.yaw, self.pitch, self.roll];
        let keys = ["x", "y", "z", "yaw", "pitch", "roll"];
        (0..6).filter_map(move |index| Some((index, keys[index], spans[index]?)))
    }

    pub fn properties(&self) -> impl Iterator<Item = (&str, Property, Span)> {
        Property::PHYSICAL
            .into_iter()
            .zip([self.scale, self.mass, self.friction])
            .filter_map(|((key, property), span)| Some((key, property, span?)))
    }

    /// A body that is scaled is also raised.
    fn moves(&self) -> bool {
        self.coordinates().next().is_some() || self.scale.is_some()
    }

    fn check(&self, model: &Model, body: Body) -> Result<()> {
        let geoms = model.geoms_under(body);
        ensure!(body != Body::WORLD, "the world stays as it is. Put the geoms in a body");
        for (name, property, Span([low, high])) in self.properties() {
            let least = if property == Property::Friction { 0.0 } else { 1e-6 };
            ensure!(low >= least && high <= 1e6, "its {name} must be from {least} to 1000000");
            ensure!(!geoms.is_empty(), "it has no geom to take a {name}. Name another body");
        }
        ensure!(
            self.scale.is_none() || geoms.iter().all(|&geom| model.is_primitive(geom)),
            "only boxes, spheres, capsules, cylinders and ellipsoids can be scaled. Remove `scale`"
        );
        ensure!(
            self.mass.is_none() || model.mass(body) > 0.0,
            "it has no mass in the model. Give it one there"
        );
        Ok(())
    }

    /// Draws its properties. Unless `z` is given, the lowest point keeps its height.
    fn make(&self, body: Body, simulation: &mut Simulation, rng: &mut ChaCha8Rng) {
        let before = (self.scale.is_some() && self.z.is_none()).then(|| lowest(simulation, body));
        for (_, property, span) in self.properties() {
            simulation.set_property(body, property, &[uniform(rng, span.0)]);
        }
        if let Some(before) = before {
            let rise = before - lowest(simulation, body);
            simulation.place(
                body,
                simulation.body_position(body) + rise * DVec3::Z,
                simulation.body_orientation(body),
            );
        }
    }

    fn place(&self, body: Body, simulation: &mut Simulation, rng: &mut ChaCha8Rng) {
        simulation.refresh_frames();
        let mut draw = |span: Option<Span>, usual: f64| span.map_or(usual, |span| uniform(rng, span.0));
        let usual = simulation.body_position(body);
        let position = DVec3::new(draw(self.x, usual.x), draw(self.y, usual.y), draw(self.z, usual.z));
        let turn = DQuat::from_rotation_z(draw(self.yaw, 0.0))
            * DQuat::from_rotation_y(draw(self.pitch, 0.0))
            * DQuat::from_rotation_x(draw(self.roll, 0.0));
        simulation.place(body, position, turn * simulation.body_orientation(body));
    }
}

fn lowest(simulation: &mut Simulation, body: Body) -> f64 {
    simulation.refresh_frames();
    simulation
        .model()
        .geoms_under(body)
        .into_iter()
        .flat_map(|geom| simulation.corners(geom))
        .fold(f64::MAX, |low, corner| low.min(corner.z))
}

/// Returns the model in which each simulation has its own values of what `[reset]` draws.
pub fn varying(placings: &BTreeMap<Name, Placing>, lookup: &Lookup) -> Result<Arc<Model>> {
    let model = lookup.model;
    let mut properties = Vec::new();
    for (name, placing) in placings {
        let body = lookup.body(name)?;
        placing.check(model, body).with_context(|| format!("{}, the body {name}", lookup.line(name)))?;
        if placing.moves() && model.free_joint(body).is_none() && model.mocap_index(body).is_none() {
            properties.push((body, Property::Pose));
        }
        properties.extend(placing.properties().map(|(_, property, _)| (body, property)));
    }
    model.clone().varying(&properties)
}

/// Two points keep a distance.
type Gap = (Point, Point, f64);

/// Draws until the gaps hold or `draws` run out, and tells whether they hold.
fn scatter(
    bodies: &[(Body, Placing)],
    gaps: &[Gap],
    simulation: &mut Simulation,
    rng: &mut ChaCha8Rng,
    draws: usize,
) -> bool {
    let positions = simulation.positions().to_vec();
    let fixtures = simulation.fixtures();
    (0..draws).any(|_| {
        simulation.positions_mut().copy_from_slice(&positions);
        simulation.set_fixtures(&fixtures);
        for (body, placing) in bodies {
            placing.place(*body, simulation, rng);
        }
        simulation.refresh_frames();
        gaps.iter().all(|&(a, b, least)| a.to(b, simulation).length() >= least)
    })
}

/// `earlier` are the resets that come before this one.
pub fn build(
    placings: &BTreeMap<Name, Placing>,
    apart: Option<&Spanned<OneOrMore<Apart>>>,
    lookup: &Lookup,
    earlier: &[Reset],
) -> Result<Reset> {
    let mut bodies = Vec::new();
    let mut gaps = Vec::new();
    for (name, &placing) in placings {
        let body = lookup.body(name)?;
        for arm in &lookup.arms {
            ensure!(
                !placing.moves() || !lookup.model.is_under(arm.chain.hand, body),
                "{}: {name} carries the hand {}, whose kinematics must stay as they are. Move the objects instead",
                lookup.line(name),
                arm.name
            );
        }
        bodies.push((body, placing));
    }
    if let Some(rules) = apart {
        for Apart { points, distance } in &rules.get_ref().0 {
            let points: Vec<_> = points.iter().map(|name| lookup.point(name)).try_collect()?;
            ensure!((2..=100).contains(&points.len()), "reset.apart needs 2 to 100 `points`");
            gaps.extend(points.into_iter().tuple_combinations().map(|(a, b)| (a, b, distance.0)));
        }
        let mut scratch = Simulation::new(lookup.model)?;
        let mut rng = Placement::val(0).rng();
        let fits = |_: &usize| {
            scratch.reset();
            earlier.iter().for_each(|reset| reset(&mut scratch, &mut rng));
            scatter(&bodies, &gaps, &mut scratch, &mut rng, 1)
        };
        ensure!(
            (0..TRIAL_DRAWS).filter(fits).nth(MIN_ACCEPTED - 1).is_some(),
            "{}: under {MIN_ACCEPTED} of {TRIAL_DRAWS} draws keep the points that far apart. Widen the ranges in \
             reset.bodies, or lower the distance",
            lookup.line(rules)
        );
    }
    Ok(Box::new(move |simulation, rng| {
        for (body, placing) in &bodies {
            placing.make(*body, simulation, rng);
        }
        if !bodies.is_empty() {
            scatter(&bodies, &gaps, simulation, rng, MAX_DRAWS);
        }
    }))
}
