//! Franka Kitchen (Gupta et al. 2019), with the ordered goals of SPiRL and SkiMo.

use super::{Build, TaskEntry};
use crate::package::Package;

const POLICY_GRADIENT: &str = r#"
    train = { episodes = 4000, validate_every = 400 }
    [learner]
    batch = 16
    learning_rate = 0.002
    final_rate_share = 0.1
    exploration = 1.0
    final_exploration = 0.4
    decay_episodes = 4000
    discount = 0.9
    kl_target = "prior"
    kl_weight = 0.01
    stop_entropy = 0.0
"#;

pub const ENTRY: TaskEntry = TaskEntry {
    name: "kitchen",
    summary: "Franka Kitchen: meet four goals in order, from human demonstrations",
    defaults: r#"
        learner = { name = "sac", discount_inside = true }
        train = { validation_episodes = 20, checkpoint_seconds = 30 }
        [policy]
        recurrent = false
        layers = 2
        width = 128
        clock = 0
        from_prior = true
        first_stop_probability = 0.005
        [skills]
        scripted = 0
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
        ("reinforce", POLICY_GRADIENT),
        ("ppo", POLICY_GRADIENT),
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
