//! Expands `--grid` and `--random` into the settings of each point.

use anyhow::{Context, Result, bail, ensure};
use itertools::{Itertools, iproduct};
use zpolicy_kernels::Stream;

use crate::config::{Key, Kind, Layer, find_key, split_values};

pub const MAX_RUNS: usize = 100_000;

enum Values {
    Listed(Vec<Layer>),
    Between(Interval),
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
    pub is_logarithmic: bool,
}

impl Interval {
    /// Parses `low:high` or `low:high:log`.
    pub fn parse(text: &str) -> Result<Self> {
        let number = |text: &str| text.trim().parse::<f64>().ok().filter(|number| number.is_finite());
        let (ends, is_logarithmic) = text.strip_suffix(":log").map_or((text, false), |ends| (ends, true));
        match ends.split_once(':').and_then(|(low, high)| number(low).zip(number(high))) {
            Some((low, high)) if low <= high && (low > 0.0 || !is_logarithmic) => {
                Ok(Self { low, high, is_logarithmic })
            }
            _ => bail!("write a range as LOW:HIGH, or as LOW:HIGH:log with both above 0"),
        }
    }

    pub fn draw(self, stream: &mut Stream) -> f64 {
        let Self { low, high, .. } = self;
        let share = f64::from(stream.uniform());
        let value =
            if self.is_logarithmic { low * (high / low).powf(share) } else { low + (high - low) * share };
        short(value).clamp(low, high)
    }
}

/// Rounds to four digits, which a person can read and type again.
pub fn short(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

fn single(key: &Key, value: impl std::fmt::Display) -> Result<Layer> {
    Layer::from_words(&[format!("{}={value}", key.name)])
}

fn axis(word: &str, may_be_range: bool) -> Result<(&'static Key, Values)> {
    let (name, text) = word.split_once('=').context("write KEY=A,B")?;
    let key = find_key(name)?;
    ensure!(key.name != "seed", "every point gets the same seeds. Use --seeds N");
    if may_be_range && text.contains(':') && matches!(key.kind, Kind::Whole { .. } | Kind::Real { .. }) {
        let interval = Interval::parse(text)?;
        [interval.low, interval.high].iter().try_for_each(|end| single(key, end).map(drop))?;
        return Ok((key, Values::Between(interval)));
    }
    Ok((key, Values::Listed(split_values(text).iter().map(|value| single(key, value.trim())).try_collect()?)))
}

/// Every combination of the grid, with each of `samples` random draws. A point that repeats is left out.
pub fn points(grid: &[String], random: &[String], samples: usize, seed: u64) -> Result<Vec<Layer>> {
    let read = |words: &[String], flag: &str| {
        let axes =
            words.iter().map(|word| axis(word, flag == "random").with_context(|| format!("--{flag} {word}")));
        axes.collect::<Result<Vec<_>>>()
    };
    let grid = read(grid, "grid")?;
    let random = read(random, "random")?;
    if let Some(key) = grid.iter().chain(&random).map(|(key, _)| &key.name).duplicates().next() {
        bail!("{key} is varied twice. Give all its values in one flag");
    }
    let sample = |index: usize| {
        let mut stream = Stream::new(seed, "sweep", index as u64);
        random.iter().try_fold(Layer::default(), |point, (key, values)| {
            anyhow::Ok(point.under(&match (values, &key.kind) {
                (Values::Listed(listed), _) => listed[stream.below(listed.len())].clone(),
                (Values::Between(interval), Kind::Whole { .. }) => {
                    single(key, interval.draw(&mut stream).round())?
                }
                (Values::Between(interval), _) => single(key, interval.draw(&mut stream))?,
            }))
        })
    };
    let mut points: Vec<_> = (0..if random.is_empty() { 1 } else { samples }).map(sample).try_collect()?;
    for (_, values) in &grid {
        let Values::Listed(listed) = values else { continue };
        ensure!(
            points.len() * listed.len() <= MAX_RUNS,
            "a sweep has up to {MAX_RUNS} runs. Use fewer values, or --random"
        );
        points = iproduct!(points, listed).map(|(point, value)| point.under(value)).collect();
    }
    Ok(points.into_iter().unique_by(Layer::to_words).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grid_crosses_lists_and_draws_stay_in_their_range() {
        let grid = ["skills.map=[a=b,c=d], 'e=f,g=h'".to_owned(), "learner.name=PPO,sac,ppo".to_owned()];
        let random = ["learner.learning_rate=1e-5:1e-1:log".to_owned(), "learner.batch=8:64".to_owned()];
        let found = points(&grid, &random, 50, 0).unwrap();
        assert_eq!((found.len(), found[3].0["skills.map"].to_string()), (200, r#"["e=f","g=h"]"#.to_owned()));
        let rates = || found.iter().map(|point| point.0["learner.learning_rate"].as_f64().unwrap());
        assert!(rates().all(|rate| (1e-5..=0.1).contains(&rate)));
        assert!((60..140).contains(&rates().filter(|&rate| rate < 1e-3).count()));
        assert!(found.iter().all(|point| (8..=64).contains(&point.0["learner.batch"].as_u64().unwrap())));
    }
}
