//! Franka Kitchen (Gupta et al. 2019), with the ordered goals of SPiRL and SkiMo.

use super::{Build, TaskEntry};
use crate::package::Package;

pub const ENTRY: TaskEntry = TaskEntry {
    name: "kitchen",
    summary: "Franka Kitchen: meet four goals in order, from human demonstrations",
    defaults: r#"
        learner.name = "sac"
        policy = { recurrent = false, layers = 2, width = 128, clock = 0, from_prior = true }
        train = { validation_episodes = 20, checkpoint_seconds = 30 }
        [skills]
        scripted = 0
        condition = "pose"
        jitter = 0.1
        latent = 4
        width = 256
        steps = 8000
        learning_rate = 0.002
        kl_weight = 0.02
    "#,
    tuned: &[
        (
            "sac",
            r#"
            train = { episodes = "none", env_steps = 98_000, validate_every = 40 }
            [learner]
            batch = 4
            gradient_steps = 200
            discount = 0.93
            decay_episodes = 500
            kl_weight = 0.02
            target_kl = "none"
            reward_scale = 1
            layer_norm = true
            demo_share = 0.25
            "#,
        ),
    ],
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
