//! Looks for what would keep a hand from ever holding its object.

use anyhow::Result;
use glam::DVec3;

use crate::environment::{Environment, Placement, Split};
use crate::kinematics::{Arm, Fingers};
use crate::mujoco::{Body, Simulation};
use crate::scene::{MujocoEnv, Scene};

const RESETS: u64 = 8;
/// An object is out of reach if the hand stays this many metres from it, for an arm of size 1.
const MAX_GAP: f64 = 0.1;

/// Returns problems, and then notes.
pub fn find(scene: &Scene, env: &mut MujocoEnv) -> Result<[Vec<String>; 2]> {
    let model = &scene.model;
    let arms = &scene.parts.arms;
    let [mut problems, mut notes] = [Vec::new(), Vec::new()];
    let mut objects = model.bodies();
    objects.retain(|(name, body)| !arms.is_empty() && !name.is_empty() && model.free_joint(*body).is_some());
    let mut scratch = Simulation::new(model)?;
    let mut misses = vec![0; objects.len()];
    let mut masses = vec![0.0; objects.len()];
    // The loop runs backward, so that the first placement is the one left standing.
    for episode in (0..RESETS).rev() {
        env.reset(Placement { split: Split::Val, episode })?;
        scratch.set_state(&env.simulation().state())?;
        for (index, &(_, body)) in objects.iter().enumerate() {
            misses[index] +=
                u64::from(!arms.iter().any(|arm| reaches(arm, body, env.simulation(), &mut scratch)));
            masses[index] = f64::max(masses[index], env.simulation().mass(body));
        }
    }
    let far = Vec::from_iter(objects.iter().zip(misses).filter(|(_, misses)| 2 * misses > RESETS).map(|((name, _), _)| {
        format!("{name} mostly starts out of the hand's reach. Check its place, in metres, and the hand's offset")
    }));
    if far.len() == objects.len() { &mut problems } else { &mut notes }.extend(far);

    let moved = model
        .joints_with_bodies()
        .into_iter()
        .filter(|(joint, _)| arms.iter().any(|arm| arm.chain.joints[0].position == joint.position));
    let own: f64 = moved.map(|(_, body)| env.simulation().mass(body)).sum();
    notes.extend(objects.iter().zip(masses).filter(|(_, mass)| *mass > own).map(|((name, _), mass)| {
        format!("{name} weighs up to {mass:.1} kg, and the arm itself {own:.1}. Masses are in kilograms")
    }));

    for arm in arms {
        let Some(drive) = scene.parts.drives.iter().rfind(|drive| Some(drive.column().name) == arm.gripper)
        else {
            continue;
        };
        let fingers = Fingers::on(model, arm.palm(model));
        let mut spread = |action: f32| {
            scratch.set_state(&env.simulation().state())?;
            drive.apply(&mut scratch, action, 0.0);
            fingers.settle(&mut scratch)?;
            anyhow::Ok(fingers.spread(&scratch, arm.orientation(&scratch) * DVec3::Z))
        };
        if spread(1.0)? > spread(-1.0)? + 0.002 * arm.size {
            problems.push(format!(
                "{} spreads its fingers when told to close. Swap its `open` and `closed`",
                drive.column().name
            ));
        }
    }
    Ok([problems, notes])
}

fn reaches(arm: &Arm, object: Body, start: &Simulation, scratch: &mut Simulation) -> bool {
    let place = start.body_position(object);
    let mut angles = arm.chain.angles(start);
    for _ in 0..3 {
        angles = arm.chain.solve(scratch, place, None, &angles);
    }
    arm.chain.tip.at(scratch).distance(place) < MAX_GAP * arm.size
}
