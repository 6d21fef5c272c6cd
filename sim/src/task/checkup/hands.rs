//! Looks for what would keep a hand from ever holding its object.

use anyhow::Result;
use glam::DVec3;

use super::report::Checkup;
use crate::environment::{Environment, Placement};
use crate::kinematics::{Arm, Fingers};
use crate::mujoco::{Body, Simulation};
use crate::scene::{MujocoEnv, Scene};

const RESETS: u64 = 8;
/// An object is out of reach if the hand stays this many metres from it, for an arm of size 1.
const MAX_GAP: f64 = 0.1;

impl Checkup {
    pub(super) fn check_hands(&mut self, scene: &Scene, env: &mut MujocoEnv) -> Result<()> {
        let Scene { model, parts, .. } = scene;
        let arms = &parts.arms;
        if arms.is_empty() {
            return Ok(());
        }
        let objects =
            Vec::from_iter(model.named_bodies().filter(|&(_, body)| model.free_joint(body).is_some()));
        let mut misses = vec![0; objects.len()];
        let mut masses = vec![0.0; objects.len()];
        // The loop runs backward, so that the first placement is the one left standing.
        for episode in (0..RESETS).rev() {
            env.reset(Placement::val(episode))?;
            let start = env.simulation();
            let mut scratch = start.fork()?;
            for (index, &(_, body)) in objects.iter().enumerate() {
                misses[index] += u64::from(!arms.iter().any(|arm| reaches(arm, body, start, &mut scratch)));
                masses[index] = f64::max(masses[index], start.varied().mass(body));
            }
        }
        let start = env.simulation();
        let are_all_far = misses.iter().all(|misses| 2 * misses > RESETS);
        for ((name, _), misses) in objects.iter().zip(misses) {
            if 2 * misses > RESETS {
                if are_all_far { &mut self.problems } else { &mut self.notes }.push(format!(
                    "{name} mostly starts out of the hand's reach. Check its place, in metres, and the hand's offset"
                ));
            }
        }

        let shoulders =
            model.joints.iter().filter(|&joint| arms.iter().any(|arm| arm.chain.joints[0] == *joint));
        let own: f64 = shoulders.map(|joint| start.varied().mass(joint.body)).sum();
        for ((name, _), mass) in objects.iter().zip(masses) {
            if mass > own {
                self.notes.push(format!(
                    "{name} weighs up to {mass:.1} kg, and the arm itself {own:.1}. Masses are in kilograms"
                ));
            }
        }

        for arm in arms {
            let Some(drive) =
                parts.drives.iter().rfind(|drive| Some(&drive.column.name) == arm.gripper.as_ref())
            else {
                continue;
            };
            let fingers = Fingers::on(model, arm.palm(model));
            let spread = |action| {
                let mut scratch = start.fork()?;
                drive.apply(&mut scratch, action, 0.0);
                fingers.settle(&mut scratch)?;
                anyhow::Ok(fingers.spread(&scratch, arm.orientation(&scratch) * DVec3::Z))
            };
            if spread(1.0)? > spread(-1.0)? + 0.002 * arm.size {
                let name = &drive.column.name;
                self.problems.push(format!(
                    "{name} spreads its fingers when told to close. Swap its `open` and `closed`"
                ));
            }
        }
        Ok(())
    }
}

fn reaches(arm: &Arm, object: Body, start: &Simulation, scratch: &mut Simulation) -> bool {
    let place = start.body_position(object);
    let mut angles = arm.chain.angles(start);
    for _ in 0..3 {
        angles = arm.chain.solve(scratch, place, None, &angles);
    }
    arm.chain.tip.at(scratch).distance(place) < MAX_GAP * arm.size
}
