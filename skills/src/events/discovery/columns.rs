//! What each column does by itself: how noisy it is, whether it rests, and whether it is another's speed.

use std::ops::Range;

use ndarray::{Array2, Axis};

use crate::events::measures::quantile;
use crate::events::play::Play;
use crate::events::world::World;

/// A column rests if it is still for at least this share of the time.
const STILL_SHARE: f32 = 0.35;
/// That quantile of the step between two readings, in deviations of their noise.
const NOISE_STEP: f32 = 0.64;
/// A move is at least this share of the column's deviation, and this many deviations of its averaged noise.
const LEAST_MOVE: f32 = 0.05;
const NOISE_MARGIN: f32 = 5.0;
/// A speed correlates with another column's change by more than this.
const SPEED_CORRELATION: f32 = 0.8;

/// Each field has a value for each column.
pub struct Columns {
    pub mean: Vec<f32>,
    pub deviation: Vec<f32>,
    pub thresholds: Vec<f32>,
    pub rests: Vec<bool>,
    pub is_speed: Vec<bool>,
}

impl Columns {
    pub fn of(play: &Play, window: usize) -> Self {
        let rows = play.sample(2 * window);
        let now = play.gather(&rows, 0);
        let changes = |lag| play.gather(&rows, lag) - &now;
        let small = |lag| {
            let changes = changes(lag).mapv(f32::abs);
            Vec::from_iter(
                changes.columns().into_iter().map(|own| quantile(own.iter().copied(), STILL_SHARE)),
            )
        };
        let deviation = now.std_axis(Axis(0), 0.0).to_vec();
        let step = small(1);
        let drift = small(2 * window);
        let noise = |column: usize| step[column] / NOISE_STEP;
        // Noise is the same over any time, while motion adds up.
        let rests = |column: usize| {
            drift[column] <= 1.5 * step[column] + 2e-3 * deviation[column]
                && noise(column) < 0.3 * deviation[column]
        };
        let threshold = |column: usize| {
            (LEAST_MOVE * deviation[column]).max(NOISE_MARGIN * noise(column) * (2.0 / window as f32).sqrt())
        };
        // A speed's sum over a window is the change of its position.
        let sums = (1..=window).fold(Array2::zeros(now.dim()), |sums, lag| sums + play.gather(&rows, lag));
        let correlations = standardised(changes(window)).t().dot(&standardised(sums)) / rows.len() as f32;
        let is_speed = |column| correlations.column(column).iter().any(|own| own.abs() > SPEED_CORRELATION);
        let all = 0..play.width();
        Self {
            mean: (now.sum_axis(Axis(0)) / rows.len() as f32).to_vec(),
            thresholds: all.clone().map(threshold).collect(),
            rests: all.clone().map(rests).collect(),
            is_speed: all.map(is_speed).collect(),
            deviation,
        }
    }
}

fn standardised(rows: Array2<f32>) -> Array2<f32> {
    let scale = rows.std_axis(Axis(0), 0.0).mapv(|deviation| deviation.max(f32::MIN_POSITIVE));
    (&rows - rows.sum_axis(Axis(0)) / rows.nrows() as f32) / scale
}

/// Tells for each row of an episode whether any of `columns` differs between the window that begins there and the next.
pub fn activity(rows: &Array2<f32>, columns: &[usize], world: &World) -> Vec<bool> {
    let window = world.window;
    let mut active = vec![false; (rows.nrows() + 1).saturating_sub(2 * window)];
    for &column in columns {
        let values = rows.column(column).to_vec();
        for (is_active, both) in active.iter_mut().zip(values.windows(2 * window)) {
            let change: f32 = both.iter().zip(&both[window..]).map(|(early, late)| late - early).sum();
            *is_active |= change.abs() > world.thresholds[column] * window as f32;
        }
    }
    active
}

/// Lists the runs of rows that are not active.
pub fn rests(active: &[bool]) -> Vec<Range<usize>> {
    let mut end = 0;
    let runs = active.chunk_by(|a, b| a == b).filter_map(|run| {
        end += run.len();
        (!run[0]).then(|| end - run.len()..end)
    });
    runs.collect()
}

/// Lists the stretches between the rests that are `shortest` or longer. Those at an episode's ends may be shorter.
pub fn bursts(active: &[bool], shortest: usize) -> Vec<Range<usize>> {
    let mut rests = rests(active);
    rests.retain(|rest| rest.len() >= shortest || rest.start == 0 || rest.end == active.len());
    rests.windows(2).map(|pair| pair[0].end..pair[1].start).collect()
}
