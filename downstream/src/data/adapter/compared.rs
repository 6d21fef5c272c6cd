//! One column of an observation, as a task starts with it and as a data set has it.

use zpolicy_skills::demos::Role;

/// An error of the check ends with this.
pub const IF_RIGHT: &str = "If the data is right as it is, set demos.skip_check=true";

/// Two ranges are apart if their gap is over this share of their sizes, and over the floor, which covers sensors' noise.
pub const MARGIN: f32 = 0.25;
pub const FLOOR: f32 = 0.02;
/// Degrees against radians, percent against shares, and millimetres against metres.
pub const DEGREE: f32 = std::f32::consts::PI / 180.0;
pub const FACTORS: [f32; 6] = [DEGREE, 1.0 / DEGREE, 0.01, 100.0, 0.001, 1000.0];
/// Values of this many times the largest in the data are in another unit, whichever it is.
pub const OTHER_SIZE: f32 = 10.0;
/// The sizes of two samples of one column lie within this ratio.
pub const ALIKE: f32 = 2.5;

/// The lowest and the highest of some values, and their root mean square.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    pub low: f32,
    pub high: f32,
    pub size: f32,
}

impl Spread {
    pub fn of(values: impl Iterator<Item = f32> + Clone) -> Self {
        let squares = values.clone().map(|value| f64::from(value).powi(2));
        Self {
            low: values.clone().fold(f32::INFINITY, f32::min),
            high: values.clone().fold(f32::NEG_INFINITY, f32::max),
            size: (squares.sum::<f64>() / values.count() as f64).sqrt() as f32,
        }
    }

    pub fn span(self) -> f32 {
        self.high - self.low
    }

    pub fn middle(self) -> f32 {
        self.low.midpoint(self.high)
    }

    pub fn largest(self) -> f32 {
        self.high.max(-self.low)
    }

    fn times(self, factor: f32) -> Self {
        Self { low: factor * self.low, high: factor * self.high, size: factor * self.size }
    }

    pub fn is_near(self, other: Self, margin: f32, slack: f32) -> bool {
        (self.low - other.high).max(other.low - self.high) <= margin * (self.span() + other.span()) + slack
    }
}

impl std::fmt::Display for Spread {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match [self.low, self.high].map(|value| format!("{value:.3}")) {
            [low, high] if low == high => write!(formatter, "{low}"),
            [low, high] => write!(formatter, "{low} to {high}"),
        }
    }
}

/// One column of the observation, as the task starts and as the data has it in the task's units.
pub struct Compared {
    pub name: String,
    pub data_name: String,
    /// Its role, if a setting such as `demos.degrees` could still give its unit.
    pub open_role: Option<Role>,
    pub task: Spread,
    pub data: Spread,
    pub data_starts: Spread,
}

impl Compared {
    /// Whether the task starts within the data's range, if the data is multiplied by `factor`.
    pub fn spans(&self, factor: f32) -> bool {
        self.task.is_near(self.data.times(factor), MARGIN, FLOOR * factor.min(1.0))
    }

    /// Whether it then starts where the data does.
    pub fn starts_alike(&self, factor: f32) -> bool {
        let slack = FLOOR * factor.min(1.0) + 0.1 * factor * self.data.span();
        self.task.is_near(self.data_starts.times(factor), MARGIN, slack)
    }

    /// Any factor would explain values near zero.
    pub fn is_clear_of_zero(&self) -> bool {
        self.task.low.max(-self.task.high) > self.task.span() && self.data.largest() > FLOOR
    }

    /// How far a size is from the task's, as a logarithm.
    pub fn size_error(&self, size: f32) -> f32 {
        (self.task.size / size).ln().abs()
    }

    /// Scores how badly it fits, from 0 to 2.
    pub fn misfit(&self) -> f32 {
        let ratio = self.size_error(self.data_starts.size);
        let of_size = if ratio.is_finite() { (ratio / OTHER_SIZE.ln()).min(1.0) } else { 0.0 };
        f32::from(!self.spans(1.0)) + of_size
    }

    pub fn describe(&self, task: &str) -> String {
        let Self { name, data_name, data, data_starts, .. } = self;
        format!(
            "{task} starts with {name} at {}, and the data's {data_name} starts at {data_starts} and spans {data}",
            self.task
        )
    }

    /// Whether its starts, times `factor`, are as large as the task's.
    pub fn has_size_with(&self, factor: f32) -> bool {
        (1.0 / ALIKE..ALIKE).contains(&(self.task.size / (factor * self.data_starts.size)))
    }

    /// Returns the factor that brings its size nearest to the task's, if it needs one.
    pub fn best_factor(&self) -> Option<f32> {
        let size = if self.data_starts.size > 0.0 { self.data_starts.size } else { self.data.size };
        let error = |factor: &f32| self.size_error(factor * size);
        let best = FACTORS.into_iter().min_by(|a, b| error(a).total_cmp(&error(b)))?;
        (error(&best) < ALIKE.ln()).then_some(best)
    }
}
