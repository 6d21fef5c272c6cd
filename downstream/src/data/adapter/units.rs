//! The units that a data set may be converted from, and how well each suits a task.

use zpolicy_sim::{Actuation, Spec};
use zpolicy_skills::demos::{Affine, Demonstrations, Field, Unit};

/// Whether to convert the angles, and the grippers. As recorded comes first, and so wins a tie.
pub const KINDS: [[bool; 2]; 4] = [[false, false], [true, false], [false, true], [true, true]];

pub fn is_among(unit: Unit, [angles, grippers]: [bool; 2]) -> bool {
    match unit {
        Unit::Degrees => angles,
        Unit::Opening { .. } => grippers && unit.to_standard() != Affine::IDENTITY,
        Unit::Standard | Unit::Calibrated => false,
    }
}

pub fn of_kinds(source: &Demonstrations, kinds: [bool; 2]) -> Vec<(String, Unit)> {
    let chosen = |Field { name, facts, .. }: &Field| {
        Some((name.clone(), facts.unit.filter(|&unit| is_among(unit, kinds))?))
    };
    source.schema.iter().filter_map(chosen).collect()
}

/// Returns the map that `converted` puts on a column.
pub fn conversion(converted: &[(String, Unit)], name: &str) -> Affine {
    converted.iter().find(|(own, _)| own == name).map_or(Affine::IDENTITY, |(_, unit)| unit.to_standard())
}

/// Scores how badly a range of values suits an action: 1 if they pass its limits, and otherwise by how little of those
/// they use.
pub fn misfit(spec: &Spec, action: &str, [low, high]: [f32; 2]) -> f32 {
    let column = spec.actions.iter().position(|column| column.name == action);
    let column = column.filter(|column| !spec.unbounded_actions.contains(column));
    let Some(Actuation::Direct { range }) = column.map(|column| spec.actions[column].actuation) else {
        return 0.0;
    };
    let room = (range[1] - range[0]) / 2.0;
    if low < range[0] - room || high > range[1] + room {
        return 1.0;
    }
    let size = |[low, high]: [f32; 2]| high.max(-low);
    0.1 * (1.0 - size([low, high]) / size(range)).max(0.0)
}
