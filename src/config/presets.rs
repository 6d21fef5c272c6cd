//! Files of settings that are built into the program.

/// Each task's name is a preset too.
pub const PRESETS: &[(&str, &str)] = &[
    ("default", ""),
    ("two-demos", include_str!("../../presets/two-demos.toml")),
    ("human-lift", include_str!("../../presets/human-lift.toml")),
    ("pusht", include_str!("../../presets/pusht.toml")),
    ("pusht-pixels", include_str!("../../presets/pusht-pixels.toml")),
    ("point-maze", include_str!("../../presets/point-maze.toml")),
    ("transfer", include_str!("../../presets/transfer.toml")),
    ("reference", include_str!("../../presets/reference.toml")),
];
