//! Exploration over skills. A learned distance gives an episodic curiosity bonus, and the lengths on a map.

mod distance;
mod explorer;
mod map;
mod navigator;

pub use explorer::Explorer;
pub use map::Map;
pub use navigator::Navigator;
