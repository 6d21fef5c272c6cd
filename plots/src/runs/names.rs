//! What different tools call the same metric or axis.

pub use zpolicy_files::{natural_order, plain};

pub const RETURN: &str = "return";
pub const STEPS: &str = "steps";
pub const EPISODES: &str = "episodes";
pub const SECONDS: &str = "seconds";
pub const UPDATES: &str = "updates";
/// Our runs count their offline gradient steps in this column, which is empty before the first.
pub const OFFLINE_STEPS: &str = "offline_steps";
/// The axes that are tried, in this order, when none is named.
pub const AXES: [&str; 4] = [STEPS, EPISODES, SECONDS, UPDATES];

/// Our name, then those of other tools from the most telling to the least.
const SYNONYMS: [&str; 6] = [
    "return rollout/ep_rew_mean charts/episodic_return reward/reward episode_return episodic_return \
     episode_reward episode_reward_mean ep_rew_mean train/mean_reward env_runners/episode_return_mean \
     env_runners/episode_reward_mean averageepret evaluation/average_returns eval/average_returns averagereturn \
     eval/mean_reward mean_reward reward r",
    "success rollout/success_rate success_rate is_success eval/success_rate",
    "steps env_steps step global_step time/total_timesteps total_timesteps timesteps_total timesteps \
     num_env_steps_sampled_lifetime totalenvinteracts exploration/num_steps_total expl/num_steps_total \
     number_of_env_steps_total timestep environment_steps total_steps frames frame _step x",
    "episodes episode time/episodes episodes_total",
    "seconds time/time_elapsed time_elapsed time_total_s time/total_(s) _runtime wall_time time t",
    "updates update iteration iterations time/iterations training_iteration epoch",
];

/// How well `name` answers to `wanted`; lower is better.
pub fn rank(wanted: &str, name: &str) -> Option<usize> {
    if wanted == name {
        return Some(0);
    }
    let wanted = plain(wanted);
    let name = plain(name);
    if wanted == name {
        return Some(1);
    }
    let synonyms = SYNONYMS.iter().find(|names| names.split(' ').next() == Some(&wanted))?;
    synonyms.split(' ').position(|synonym| synonym == name).map(|place| place + 2)
}

/// The place of the name that best answers to `wanted`.
pub fn find(wanted: &str, names: &[String]) -> Option<usize> {
    let ranked = names.iter().enumerate().filter_map(|(place, name)| Some((rank(wanted, name)?, place)));
    ranked.min().map(|(_, place)| place)
}

/// Which of [`AXES`] a column or tag is.
pub fn axis_of(name: &str) -> Option<&'static str> {
    AXES.into_iter().find(|axis| rank(axis, name).is_some())
}

/// Columns that say which run a row belongs to, from the widest division to the narrowest.
pub const GROUP_COLUMNS: [&str; 8] =
    ["metric", "group", "method", "algorithm", "algo", "agent", "run", "seed"];
pub const TASK_COLUMNS: [&str; 4] = ["task", "env", "env_id", "panel"];

pub fn is_measurement(name: &str) -> bool {
    axis_of(name).is_none() && !GROUP_COLUMNS.iter().chain(&TASK_COLUMNS).any(|column| plain(name) == *column)
}

/// Words for an axis of a figure or a column of a table.
pub fn label(name: &str) -> String {
    let known = match plain(name).as_str() {
        STEPS | "env_steps" => "Environment steps",
        EPISODES => "Episodes",
        SECONDS => "Seconds",
        UPDATES => "Updates",
        OFFLINE_STEPS => "Offline gradient steps",
        RETURN | "r" => "Return",
        "l" => "Episode length",
        "success" => "Success rate",
        "score" => "Score",
        "val_score" => "Validation score",
        "val_return" => "Validation return",
        "val_success" => "Validation success rate",
        _ => name,
    };
    known.to_owned()
}
