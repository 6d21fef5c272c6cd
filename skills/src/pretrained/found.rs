//! Tells a user what was found in their play.

use itertools::{Itertools, chain};

use super::Description;
use crate::demos::listed_in_runs;

impl Description {
    /// Names each number of a context.
    pub fn context_names(&self) -> Vec<&str> {
        let poses = self.columns.iter().map(|column| &column.name);
        chain(poses, &self.architecture.observations).map(String::as_str).collect()
    }

    /// Returns a line for each object and each kind of skill between events.
    pub fn world_in_words(&self) -> Vec<String> {
        let Some(world) = &self.events else { return Vec::new() };
        let names = self.context_names();
        let listed =
            |columns: &[usize]| listed_in_runs(&columns.iter().map(|&column| names[column]).collect_vec());
        let objects = world.objects.iter().zip(&world.rewarded).map(|(object, rewarded)| {
            let goal = rewarded.as_ref().map(|place| format!(", which is rewarded near {place:.2?}"));
            let (all, place) = (listed(&object.columns), listed(&object.place));
            format!("{} is {all}; its place is {place}{}", object.name, goal.unwrap_or_default())
        });
        let kinds = world.kinds.iter().map(|kind| {
            let outcome = if kind.places_seen().is_some() { "to a chosen place" } else { "in a fixed way" };
            format!(
                "{} skills of about {} steps change {} {outcome}",
                kind.events,
                kind.steps,
                world.name_of(kind)
            )
        });
        objects.chain(kinds).collect()
    }
}
