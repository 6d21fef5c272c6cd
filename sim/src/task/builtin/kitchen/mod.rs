//! Franka Kitchen (Gupta et al. 2019), with the ordered goals of SPiRL and SkiMo.

use super::{Build, TaskEntry};
use crate::package::Package;

pub const ENTRY: TaskEntry = TaskEntry {
    name: "kitchen",
    summary: "Franka Kitchen: meet four goals in order, from human demonstrations",
    build: Build::File(
        include_str!("task.toml"),
        Package {
            requirement: "gymnasium-robotics==1.4.2",
            wheel: "gymnasium_robotics-1.4.2-py3-none-any.whl",
            sha256: "a1743530431cb377e6b3b956d284bc96436fc68bac1648ef205054c178e7dc4b",
            folder: "gymnasium_robotics/envs/assets/kitchen_franka",
        },
    ),
};

/// Its orders are in `presets/recipes.toml`.
pub const INSTRUCTED: TaskEntry = TaskEntry {
    name: "kitchen-instructed",
    summary: "Franka Kitchen: meet the goals that a sentence names, from human demonstrations",
    ..ENTRY
};
