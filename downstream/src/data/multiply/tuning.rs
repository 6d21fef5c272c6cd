//! How multiplying's distances and timings are fitted to a robot.

use zpolicy_sim::HandTraits;
use zpolicy_skills::SkillsConfig;

#[derive(Clone, Copy)]
pub struct Tuning {
    /// This multiplies every distance in this folder. Those suit an arm of size 1, such as Baxter's.
    pub scale: f32,
    /// This multiplies the seconds of every move.
    pub time: f32,
    /// Joints move at up to this many rad/s, so that skills can follow what is recorded.
    pub max_speed: f32,
    /// A grasp pushes the object against a fixed jaw. So the hand goes to where it stood before it closed.
    pub has_fixed_jaw: bool,
}

impl Tuning {
    pub fn new(hands: &[HandTraits], config: &SkillsConfig) -> Self {
        Self {
            scale: config.multiply_scale.unwrap_or(hands.iter().map(|hand| hand.size).fold(0.0, f32::max)),
            time: config.multiply_time,
            max_speed: config.max_speed,
            has_fixed_jaw: hands.iter().any(|hand| hand.has_fixed_jaw),
        }
    }
}
