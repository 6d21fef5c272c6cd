//! What places a scene beside `qpos`: mocap bodies, and the properties in which a model varies.

use glam::{DAffine3, DQuat, DVec3};

use super::simulation::MOCAP;
use super::{Body, Property, Simulation};

impl Simulation {
    /// Moves and turns a body that has a free joint, `mocap="true"` or a varying [`Property::Pose`]. The last
    /// needs fresh frames.
    pub fn place(&mut self, body: Body, position: DVec3, turn: DQuat) {
        let pose = [position.x, position.y, position.z, turn.w, turn.x, turn.y, turn.z];
        if let Some(index) = self.model.mocap_index(body) {
            self.mocap_positions_mut()[index] = position;
            self.mocap_quaternions_mut()[index].copy_from_slice(&pose[3..]);
        } else if let Some(&joint) = self.model.free_joint(body) {
            self.positions_mut()[joint.position..][..7].copy_from_slice(&pose);
        } else if let Some(&[x, y, z, qw, qx, qy, qz]) = self.property(body, Property::Pose) {
            let frame = |body| {
                DAffine3::from_rotation_translation(self.body_orientation(body), self.body_position(body))
            };
            // The body's own joints may hold it away from where it is mounted.
            let change = DAffine3::from_rotation_translation(turn, position) * frame(body).inverse();
            let mount =
                DAffine3::from_rotation_translation(DQuat::from_xyzw(qx, qy, qz, qw), DVec3::new(x, y, z));
            let parent = frame(self.model.parent(body));
            let (_, turn, at) = (parent.inverse() * change * parent * mount).to_scale_rotation_translation();
            self.set_property(body, Property::Pose, &[at.x, at.y, at.z, turn.w, turn.x, turn.y, turn.z]);
        }
    }

    /// Returns `None` unless the model varies in this property.
    pub fn property(&self, body: Body, property: Property) -> Option<&[f64]> {
        Some(&self.varied_values()[self.model.slots(body, property)?])
    }

    /// Sets a property in which the model varies. Call [`Self::refresh`] afterwards.
    pub fn set_property(&mut self, body: Body, property: Property, value: &[f64]) {
        if let Some(slots) = self.model.slots(body, property) {
            let mut values = self.varied_values().to_vec();
            values[slots].copy_from_slice(value);
            self.vary(&values);
        }
    }

    /// Returns what places a scene beside `qpos`: the mocap bodies' poses, and the varying properties.
    pub fn fixtures(&self) -> Vec<f64> {
        [&self.state_of(MOCAP)[..], self.varied_values()].concat()
    }

    /// `values` must be as many as [`Self::fixtures`].
    pub fn set_fixtures(&mut self, values: &[f64]) {
        let (mocap, varied) = values.split_at(self.state_size(MOCAP));
        self.set_state_of(MOCAP, mocap);
        self.vary(varied);
    }
}
