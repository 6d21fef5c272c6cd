//! What callers ask about a task's goals.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::{Origin, Task};
use crate::environment::Progress;
use crate::scene::{Order, Orders, goal_names, wording};

impl Task {
    pub fn has_goals(&self) -> bool {
        self.scene.as_ref().is_some_and(|scene| !scene.parts.goals.is_empty())
    }

    /// Returns its orders of goals, if it has a set of them.
    pub fn orders(&self) -> Option<&Orders> {
        self.scene.as_ref().map(|scene| &scene.orders).filter(|orders| orders.is_set())
    }

    /// Lists the goals that an episode is scored on, in their order.
    pub fn goal_names(&self, progress: Progress) -> Vec<String> {
        let Some(scene) = &self.scene else { return Vec::new() };
        goal_names(&scene.parts.goals, scene.assignment(progress).order)
    }

    /// Returns the order that a sentence asks for, if it is made of the goals' phrases.
    pub fn order_in(&self, sentence: &str) -> Option<Order> {
        wording::named_in(&self.scene.as_ref()?.parts.goals, sentence).ok()
    }

    /// Says what an episode is to achieve, for a person who plays it.
    pub fn goal_in_words(&self, progress: Progress) -> Option<String> {
        if self.has_goals() {
            return Some(self.goal_names(progress).join(", then "));
        }
        match Origin::of(&self.config.name) {
            Ok(Origin::BuiltIn(entry)) => Some(entry.summary.to_owned()),
            _ => Some(self.file.as_ref()?.spec.success.as_ref()?.get_ref().in_words("and")),
        }
    }

    /// Says what makes an episode of a task file fail.
    pub fn failure_in_words(&self) -> Option<String> {
        Some(self.file.as_ref()?.spec.failure.as_ref()?.get_ref().in_words("or"))
    }

    /// Generates a sentence for an order, as training does, if the goals are told in words.
    pub fn sentence(&self, order: &Order, seed: u64) -> Option<String> {
        let scene = self.scene.as_ref().filter(|scene| scene.orders.is_worded())?;
        Some(wording::sentence(&scene.parts.goals, order, false, &mut ChaCha8Rng::seed_from_u64(seed)))
    }
}
