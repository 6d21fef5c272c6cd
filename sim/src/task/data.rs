//! The task of a data set alone. Its settings say what a robot observes and takes, and it has no environment.

use anyhow::{Context, Result, ensure};

use crate::config::{TaskConfig, split_name};
use crate::environment::{ActionColumn, Capabilities, ImageSpec, ObservationGroup, Spec};
use crate::external::{MAX_HORIZON, check_spec};
use crate::gym::limits;

/// Its columns are named as those of a Gymnasium environment with the data's arrays, so its policy fits one.
pub fn spec(name: String, config: &TaskConfig) -> Result<Spec> {
    let rate_hz = config.rate_hz.with_context(|| {
        format!("{name} is not described yet. Give the data set itself, as in `zpolicy train PATH`")
    })?;
    let group = |word: &String| {
        let (name, width) = split_name(word);
        let width = width.trim().parse::<u16>().ok();
        let group = name.zip(width).map(|(name, width)| ObservationGroup::new(name, 0..width));
        group.with_context(|| format!("task.observations has `{word}`. Write NAME=WIDTH"))
    };
    let image = |(name, crop): (&String, _)| ImageSpec {
        name: name.clone(),
        shape: [config.image_size, config.image_size, 3],
        crop,
        span: None,
    };
    let undeclared = vec![[None, None]; config.action_limits.len()];
    let limits = limits::replaced(&undeclared, &config.action_limits)?;
    ensure!(!limits.contains(&[None, None]), "task.action_limits needs one word for each action of {name}");
    let ranges = limits.into_iter().map(|limits| limits::range_of(limits, false));
    let mut spec = Spec {
        name,
        observations: config.observations.iter().map(group).collect::<Result<_>>()?,
        images: config.cameras.iter().zip(config.crops(&config.cameras)?).map(image).collect(),
        actions: ActionColumn::numbered(ranges),
        rate_hz,
        horizon: config.horizon.unwrap_or(1).min(MAX_HORIZON),
        can: Capabilities { only_data: true, longer_horizon: true, ..Capabilities::default() },
        ..Spec::default()
    };
    check_spec(&spec)?;
    spec.instruct(config, &[])?;
    Ok(spec)
}
