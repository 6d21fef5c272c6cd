//! The `demos.*` settings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TimeUnit {
    S,
    Ms,
    Us,
    Ns,
}

impl TimeUnit {
    pub fn per_second(self) -> f64 {
        match self {
            Self::S => 1.0,
            Self::Ms => 1e3,
            Self::Us => 1e6,
            Self::Ns => 1e9,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("fixed" = true))]
pub struct DemosConfig {
    /// The columns to learn, in order: names, patterns with `*`, or pose spaces such as `right-arm`
    /// and `arms-grippers`. With none, the poses are learned, or else the actions.
    pub columns: Vec<String>,
    /// Columns to leave out altogether: names, or patterns with `*`.
    pub ignore: Vec<String>,
    /// Names for the columns of a bare array, or of a table with no header. One may be `time`.
    pub names: Vec<String>,
    /// Rows a second, for data with no clock.
    #[schemars(range(min = 0.001, max = 1_000_000), extend("unset" = "none"))]
    pub rate_hz: Option<f64>,
    /// Rows in one control step, for data with no clock and no `demos.rate_hz`. `auto` is 20 for
    /// MIME, as published, and 1 for a dump of an environment.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub every: Option<usize>,
    /// The unit of a time column whose header states none.
    pub time_unit: Option<TimeUnit>,
    /// Whether joint angles of no stated unit are in degrees. `auto` takes radians, and asks if an
    /// angle is beyond a whole turn. A task gets them in the unit that it takes.
    pub degrees: Option<bool>,
    /// A gripper's value when it is open, in data that does not define it. `auto` takes 1, and asks if
    /// the values do not fit that.
    #[schemars(range(min = -1_000_000, max = 1_000_000))]
    pub gripper_open: Option<f64>,
    /// Its value when it is closed.
    #[schemars(range(min = -1_000_000, max = 1_000_000))]
    pub gripper_closed: f64,
    /// Which of a robomimic file's masks to read, or `all`. `auto` learns `train` and holds `valid` out.
    pub mask: Option<String>,
    /// The topics of a ROS bag to read. With none, its only topic of joint states, or `/joint_states`.
    pub topics: Vec<String>,
    /// Rules that give the task's observation from the data's, such as `qpos=observations[0:30]` or
    /// `goal=infos/goal*0.001`. Other columns are matched by meaning. `ignore` uses none of the data's.
    pub observations: Vec<String>,
    /// Rules that give the task's images from the data's pictures, such as `front=observation.images.laptop`. Others
    /// are matched by name. With any, pictures are read even where they could be drawn from the states.
    pub cameras: Vec<String>,
    /// Where commands are learned: whether the actions are absolute joint targets, and not the task's
    /// own actions. `auto` takes them as the task's own, and asks if the data has poses too.
    pub absolute_actions: Option<bool>,
    /// In a folder, leave out the files that cannot be read, with a warning.
    pub skip_bad: bool,
    /// Go on although the data does not seem to fit the task: in its order, its units, its limits or its rewards.
    pub skip_check: bool,
}
