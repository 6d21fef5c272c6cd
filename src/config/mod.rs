//! A run's settings: the defaults, one recipe, and the user's words.

mod changes;
mod fit;
mod idle;
mod keys;
mod layer;
mod presets;
mod recipes;
mod render;
mod resolve;
mod robots;
mod settings;
mod settle;
#[cfg(test)]
mod tests;
mod upgrade;
mod words;

pub use changes::{Change, lay_over, over_saved};
pub use fit::check_trains_on_its_set;
pub use keys::{Key, Kind, find_key, split_values};
pub use layer::Layer;
pub use recipes::with_recipe_of_environment;
pub use render::{applying_toml, commented_toml, reference};
pub use settings::{Config, SplitName, Tracker};
pub use settle::has_users_demos;
pub use words::{chosen, configure, preset_or_file, split_words};
