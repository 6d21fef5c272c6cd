//! Joints that follow other joints, as MJCF's `<equality><joint>` and URDF's `<mimic>` make them.

use super::bindings::*;
use super::{Joint, Model, Simulation, entry};

/// The follower stands at `offset` + `ratio` × the leader's position.
#[derive(Clone, Copy, Debug)]
pub struct Coupling {
    pub follower: Joint,
    pub leader: Joint,
    pub offset: f64,
    pub ratio: f64,
}

impl Coupling {
    fn reversed(self) -> Self {
        Self {
            follower: self.leader,
            leader: self.follower,
            offset: -self.offset / self.ratio,
            ratio: 1.0 / self.ratio,
        }
    }
}

impl Model {
    /// Lists the linear equalities between two joints, each in the direction in which it is written.
    pub fn joint_equalities(&self) -> Vec<Coupling> {
        let raw = self.raw();
        let rest = |Joint { position, .. }: Joint| entry!(raw.qpos0[position < nq]: f64);
        let read = |id: usize| {
            let is_of_joints = entry!(raw.eq_type[id < neq]: mjtEq) == mjEQ_JOINT;
            (is_of_joints && entry!(raw.eq_active0[id < neq]: bool)).then_some(())?;
            let follower = self.joint_at(entry!(raw.eq_obj1id[id < neq]: i32).try_into().ok()?);
            let leader = self.joint_at(entry!(raw.eq_obj2id[id < neq]: i32).try_into().ok()?);
            // An equality has 12 (mjNEQDATA) numbers. These begin with a quartic in the distance from rest.
            let [constant, ratio, higher @ ..] = entry!(raw.eq_data[id < neq]: [f64; 12]);
            let offset = rest(follower) + constant - ratio * rest(leader);
            (higher[..3] == [0.0; 3]).then_some(Coupling { follower, leader, offset, ratio })
        };
        (0..raw.neq as usize).filter_map(read).collect()
    }

    /// Ties each joint that follows one of `leaders`, through any chain of equalities, straight to that one.
    pub fn couplings_to(&self, leaders: &[Joint]) -> Vec<Coupling> {
        let both_ways = self.joint_equalities().into_iter().flat_map(|tie| [tie, tie.reversed()]);
        let ties = Vec::from_iter(both_ways.filter(|tie| tie.ratio.is_finite()));
        let itself = |&leader: &Joint| Coupling { follower: leader, leader, offset: 0.0, ratio: 1.0 };
        let mut found = Vec::from_iter(leaders.iter().map(itself));
        let mut next = 0;
        while let Some(&known) = found.get(next) {
            for tie in ties.iter().filter(|tie| tie.leader == known.follower) {
                if found.iter().all(|other| other.follower != tie.follower) {
                    let offset = tie.offset + tie.ratio * known.offset;
                    let ratio = tie.ratio * known.ratio;
                    found.push(Coupling { follower: tie.follower, leader: known.leader, offset, ratio });
                }
            }
            next += 1;
        }
        found.split_off(leaders.len())
    }

    /// Lists the joints that have no actuator, and follow one that has.
    pub fn couplings(&self) -> &[Coupling] {
        self.couplings.get_or_init(|| {
            let servos = self.actuators().into_iter().filter_map(|actuator| actuator.servo);
            self.couplings_to(&Vec::from_iter(servos.map(|servo| servo.joint)))
        })
    }
}

impl Simulation {
    /// Puts each follower where its leader holds it.
    pub fn follow(&mut self, couplings: &[Coupling]) {
        for &Coupling { follower, leader, offset, ratio } in couplings {
            self.positions_mut()[follower.position] = offset + ratio * self.joint_position(leader);
        }
    }

    /// Does that for all of [`Model::couplings`].
    pub fn follow_actuated_joints(&mut self) {
        if !self.model().couplings().is_empty() {
            self.follow(self.model().clone().couplings());
        }
    }
}
