//! Finds the joints that follow other joints.

use super::arrays::entry;
use super::bindings::*;
use super::{Coupling, Joint, Model};

impl Model {
    /// Lists the linear equalities between two joints, each in the direction in which it is written.
    pub fn joint_equalities(&self) -> impl Iterator<Item = Coupling> {
        let rest = move |Joint { position, .. }: Joint| entry!(self.qpos0[position < nq]);
        (0..self.raw.neq as usize).filter_map(move |id| {
            let is_of_joints = entry!(self.eq_type[id < neq]: mjtEq) == mjEQ_JOINT;
            (is_of_joints && entry!(self.eq_active0[id < neq])).then_some(())?;
            let follower = *self.joints.get(entry!(self.eq_obj1id[id < neq]) as usize)?;
            let leader = *self.joints.get(entry!(self.eq_obj2id[id < neq]) as usize)?;
            // An equality has 12 (mjNEQDATA) numbers. These begin with a quartic in the distance from rest.
            let [constant, ratio, higher @ ..] = entry!(self.eq_data[id < neq]: [f64; 12]);
            let offset = rest(follower) + constant - ratio * rest(leader);
            (higher[..3] == [0.0; 3]).then_some(Coupling { follower, leader, offset, ratio })
        })
    }

    /// Ties each joint that follows one of `leaders`, through any chain of equalities, straight to that one.
    pub fn couplings_to(&self, leaders: &[Joint]) -> Vec<Coupling> {
        let both_ways =
            self.joint_equalities().flat_map(|tie @ Coupling { follower, leader, offset, ratio }| {
                [
                    tie,
                    Coupling {
                        follower: leader,
                        leader: follower,
                        offset: -offset / ratio,
                        ratio: 1.0 / ratio,
                    },
                ]
            });
        let ties = Vec::from_iter(both_ways.filter(|tie| tie.ratio.is_finite()));
        let itself = |&leader| Coupling { follower: leader, leader, offset: 0.0, ratio: 1.0 };
        let mut found = Vec::from_iter(leaders.iter().map(itself));
        let mut next = 0;
        while let Some(&known) = found.get(next) {
            for tie in &ties {
                if tie.leader == known.follower && found.iter().all(|other| other.follower != tie.follower) {
                    let offset = tie.offset + tie.ratio * known.offset;
                    let ratio = tie.ratio * known.ratio;
                    found.push(Coupling { leader: known.leader, offset, ratio, ..*tie });
                }
            }
            next += 1;
        }
        found.split_off(leaders.len())
    }

    /// Yields those of [`Self::couplings`] that this joint leads.
    pub fn followers(&self, leader: Joint) -> impl Iterator<Item = &Coupling> {
        self.couplings.iter().filter(move |coupling| coupling.leader == leader)
    }
}
