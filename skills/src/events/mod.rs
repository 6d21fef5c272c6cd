//! Skills between events. A skill ends when an object comes to rest, and z says which object goes where.
//!
//! `discovery` finds the objects, the events and the kinds of skill in unlabelled play, and describes them as a
//! [`World`]. Three networks then learn from the events: a flow that performs a skill, a stop, and a model of what is
//! feasible. The planner chains skills with those, and needs no simulator.

mod commuting;
mod discovery;
mod feasibility;
mod features;
mod least_squares;
mod measures;
mod networks;
mod planner;
mod play;
mod pursuit;
mod rewarded;
#[cfg(test)]
mod tests;
mod training;
mod world;

pub use discovery::{Event, events_in};
pub use networks::Events;
pub use planner::Plan;
pub use play::Play;
pub use pursuit::Pursuit;
pub use world::{Goal, World};

pub(crate) use discovery::discover;
pub(crate) use training::Training;
