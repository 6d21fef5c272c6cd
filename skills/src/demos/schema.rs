//! What each column of a data set means, in which unit it was recorded, and how that is known.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// A pose: the angle of a driven joint.
    Joint,
    /// A pose: 1 for an open gripper and 0 for a closed one.
    Gripper,
    /// A pose: part of a hand's position or of its quaternion.
    Hand,
    Action,
    Observation,
    /// Any other position of the simulator.
    State,
}

impl Role {
    pub fn is_pose(self) -> bool {
        matches!(self, Self::Joint | Self::Gripper | Self::Hand)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub role: Role,
}

impl Column {
    pub fn new(name: impl Into<String>, role: Role) -> Self {
        Self { name: name.into(), role }
    }

    /// Returns the column of the measured pose, given this column of commanded targets.
    pub fn measured(&self) -> Self {
        Self::new(measured_name(&self.name), Role::State)
    }
}

pub fn measured_name(target: &str) -> String {
    format!("measured/{target}")
}

/// The map x ↦ `scale` × x + `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Affine {
    pub scale: f64,
    pub offset: f64,
}

impl Affine {
    pub const IDENTITY: Self = Self { scale: 1.0, offset: 0.0 };

    pub fn of(self, value: f32) -> f32 {
        (self.scale * f64::from(value) + self.offset) as f32
    }

    /// Maps a lowest and a highest value.
    pub fn of_range(self, range: [f32; 2]) -> [f32; 2] {
        let [first, second] = range.map(|value| self.of(value));
        [first.min(second), first.max(second)]
    }

    /// Returns what follows a column's name in a rule that scales it so.
    pub fn as_rule(self) -> String {
        match [self.scale, self.offset].map(|number| number as f32) {
            [1.0, 0.0] => String::new(),
            [scale, 0.0] => format!("*{scale}"),
            [scale, offset] => format!("*{scale}{offset:+}"),
        }
    }

    pub fn inverse(self) -> Self {
        Self { scale: self.scale.recip(), offset: -self.offset / self.scale }
    }

    pub fn then(self, next: Self) -> Self {
        Self { scale: next.scale * self.scale, offset: next.scale * self.offset + next.offset }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    /// Radians, metres, or a gripper from 0 closed to 1 open.
    Standard,
    Degrees,
    /// A gripper with these ends.
    Opening {
        closed: f64,
        open: f64,
    },
    /// −100 to 100 of a joint's calibrated range. Only the robot's calibration could make radians of it.
    Calibrated,
}

impl Unit {
    pub fn to_standard(self) -> Affine {
        match self {
            Self::Standard | Self::Calibrated => Affine::IDENTITY,
            Self::Degrees => Affine { scale: 1_f64.to_radians(), offset: 0.0 },
            Self::Opening { closed, open } => Affine { scale: open - closed, offset: closed }.inverse(),
        }
    }
}

impl std::fmt::Display for Unit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Standard => write!(formatter, "standard"),
            Self::Degrees => write!(formatter, "degrees"),
            Self::Opening { closed, open } => write!(formatter, "{closed} closed to {open} open"),
            Self::Calibrated => write!(formatter, "−100 to 100 of a calibrated range"),
        }
    }
}

/// Where a column's role came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    #[default]
    Format,
    User,
    /// The role follows from the column's name alone.
    Guess,
}

/// What is known of a column beside its name and its role.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    pub basis: Basis,
    /// `None` if neither the format, a header nor a setting states it. It is then taken as standard.
    pub unit: Option<Unit>,
    /// Its array and its index there, such as `observation.state.3`, if it has another name.
    pub stored_as: Option<String>,
}

impl Facts {
    pub fn to_standard(&self) -> Affine {
        self.unit.map_or(Affine::IDENTITY, Unit::to_standard)
    }
}

/// One column of a data set, as it was recorded.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub role: Role,
    pub facts: Facts,
    /// Its lowest and its highest value, in its own unit.
    pub range: [f32; 2],
}

impl Field {
    pub fn standard_range(&self) -> [f32; 2] {
        self.facts.to_standard().of_range(self.range)
    }
}
