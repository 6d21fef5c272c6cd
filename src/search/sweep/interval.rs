//! Means over seeds, with intervals that count the noise of seeds and of episodes.

use zpolicy_downstream::{Score, wilson_interval};

/// Student's 97.5th percentile, for 1 to 10 degrees of freedom.
const STUDENT: [f64; 10] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228];
const NORMAL: f64 = 1.96;

#[derive(Clone, Copy)]
pub struct Estimate {
    pub mean: f64,
    /// The 95% confidence interval. `None` if nothing tells how noisy the mean is.
    pub interval: Option<[f64; 2]>,
}

/// `None` unless every seed has the value.
pub fn mean(values: impl ExactSizeIterator<Item = Option<f64>>) -> Option<f64> {
    let count = values.len() as f64;
    Some(values.sum::<Option<f64>>()? / count)
}

/// The half width of a 95% interval from so many values, in standard errors. One value has none.
fn student(count: usize) -> Option<f64> {
    let freedom = count as f64 - 1.0;
    let beyond_table = NORMAL + 2.37 / freedom + 2.8 / freedom.powi(2);
    Some(STUDENT.get(count.checked_sub(2)?).copied().unwrap_or(beyond_table))
}

/// All seeds are scored on the same placements, so the episodes' noise does not shrink with more seeds.
/// `over_episodes` gives how far it reaches below and above a mean.
fn estimate(values: &[f64], over_episodes: impl Fn(f64) -> Option<[f64; 2]>) -> Estimate {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
    let over_seeds = student(values.len()).map_or(0.0, |width| width * (variance / count).sqrt());
    let [below, above] = over_episodes(mean).unwrap_or_default().map(|reach| reach.hypot(over_seeds));
    // Values that happen to agree say nothing of their noise.
    Estimate { mean, interval: Some([mean - below, mean + above]).filter(|[low, high]| low < high) }
}

/// `read` gives a seed's mean, and its standard error over episodes.
pub fn of_means(seeds: &[Score], read: fn(&Score) -> (Option<f64>, Option<f64>)) -> Option<Estimate> {
    let values = seeds.iter().map(|seed| read(seed).0).collect::<Option<Vec<_>>>()?;
    let error = mean(seeds.iter().map(|seed| read(seed).1));
    Some(estimate(&values, |_| Some([student(seeds[0].trials())? * error?; 2])))
}

pub fn of_success(seeds: &[Score]) -> Option<Estimate> {
    let rates = seeds.iter().map(|seed| seed.success).collect::<Option<Vec<_>>>()?;
    let episodes = seeds.iter().map(Score::success_trials).max()?;
    let Estimate { mean, interval } = estimate(&rates, |mean| {
        let [low, high] = wilson_interval((mean * episodes as f64).round() as usize, episodes);
        Some([mean - low, high - mean])
    });
    Some(Estimate { mean, interval: interval.map(|ends| ends.map(|end| end.clamp(0.0, 1.0))) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seeds_that_agree_by_chance_do_not_narrow_an_interval() {
        let seed = |rate| Score { episodes: 100, success: Some(rate), mean_return: rate, ..Score::default() };
        let [own_low, own_high] = wilson_interval(70, 100);
        let [low, high] = of_success(&[seed(0.7), seed(0.71)]).unwrap().interval.unwrap();
        assert!(low < own_low && high > own_high);
        let alone = of_success(&[seed(0.7)]).unwrap().interval.unwrap();
        assert!((alone[0] - own_low).abs() < 1e-9 && (alone[1] - own_high).abs() < 1e-9);

        let returns =
            |seeds: &[Score]| of_means(seeds, |seed| (Some(seed.mean_return), seed.return_error)).unwrap();
        assert!(returns(&[seed(0.67)]).interval.is_none());
        assert!(returns(&[Score { return_error: Some(0.0), ..seed(0.67) }; 2]).interval.is_none());
        // scipy.stats.t.interval(0.95, 2, 2, 1 / sqrt(3))
        let [low, high] = returns(&[1.0, 2.0, 3.0].map(seed)).interval.unwrap();
        assert!((low + 0.484).abs() < 1e-3 && (high - 4.484).abs() < 1e-3);
    }
}
