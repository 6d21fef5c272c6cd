//! `rostopic echo -p` of joint states. The header fits only the first message: each row lists its
//! own joints' names, then their positions, and then any velocities and efforts.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use zpolicy_files::{Cell, Row, Sheet, plain};

use super::arrays::MAX_COLUMNS;
use super::table::CUT_OFF;
use crate::demos::choose::excerpt;
use crate::demos::frame::{Frame, Series};
use crate::demos::intake::Intake;
use crate::demos::{MAX_VALUES, Role, grippers, labels};

#[derive(Default)]
struct Joint {
    name: String,
    /// Seconds from the file's first stamp, lines and positions of the messages that name it.
    times: Vec<f64>,
    lines: Vec<usize>,
    positions: Vec<f64>,
    /// The cells for each joint in its first message.
    fields: usize,
}

fn find(sheet: &Sheet, name: &str) -> Option<usize> {
    sheet.header.iter().position(|known| known.eq_ignore_ascii_case(name))
}

pub fn is_joint_states(sheet: &Sheet) -> bool {
    find(sheet, "field.name0").is_some()
}

pub fn read(sheet: &Sheet, mark: Option<char>, intake: &mut Intake) -> Result<()> {
    intake.format = "rostopic";
    let joints = read_joints(sheet, mark, intake)?;
    // Grippers publish apart from the arms, so every joint is put on the clock of the busiest arm joint.
    let busiest = joints
        .iter()
        .rev()
        .max_by_key(|joint| (labels::role(&joint.name, Role::Joint) == Role::Joint, joint.times.len()));
    let lead = busiest.context("it holds no message. Record the topic again")?;
    ensure!(
        lead.times.len() * joints.len() <= MAX_VALUES,
        "it has over {MAX_VALUES} values. Split the recording"
    );
    let mut series = Vec::new();
    for joint in &joints {
        let own = Frame::new("", vec![Series::new(&joint.name, Role::Joint, joint.positions.clone())]);
        let own = Frame { times: Some(joint.times.clone()), lines: joint.lines.clone(), ..own };
        own.check_times()?;
        own.range(&own.series[0])?;
        let latest =
            |time: &f64| joint.positions[joint.times.partition_point(|own| own <= time).saturating_sub(1)];
        let values = if joint.lines == lead.lines {
            joint.positions.clone()
        } else {
            lead.times.iter().map(latest).collect()
        };
        series.push(Series::new(&joint.name, labels::role(&joint.name, Role::Joint), values));
    }
    grippers::rescale_baxters(&mut series, intake);
    series.extend(grippers::from_fingers(&series, None));
    intake.add(Frame { times: Some(lead.times.clone()), lines: lead.lines.clone(), ..Frame::new("", series) })
}

fn read_joints(sheet: &Sheet, mark: Option<char>, intake: &Intake) -> Result<Vec<Joint>> {
    let first_name = find(sheet, "field.name0").unwrap_or(0);
    let clocks: Vec<_> =
        ["field.header.stamp", "%time"].iter().filter_map(|name| find(sheet, name)).collect();
    let (mut joints, mut places, mut origin) = (Vec::<Joint>::new(), HashMap::new(), None);
    sheet.visit_rows(|row| {
        let (line, mut cells) = (row.line, Vec::from_iter(row.cells.iter().skip(first_name).map(str::trim)));
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        let count = cells.iter().take_while(|cell| Cell::parse(cell) == Cell::Text).count();
        let fields = cells.len().checked_div(count).unwrap_or(0);
        let ragged = || match row.is_ended {
            true => format!(
                "line {line} names {count} joints and has {} values. Mend or remove that row",
                cells.len() - count
            ),
            false => format!("line {line} is incomplete: {CUT_OFF}"),
        };
        ensure!((2..=4).contains(&fields) && cells.len() == fields * count, ragged());
        let stamp = stamp(&row, &clocks)?;
        let time = (stamp - *origin.get_or_insert(stamp)) as f64 / 1e9;
        for (name, cell) in cells[..count].iter().map(|name| plain(name)).zip(&cells[count..]) {
            if intake.ignores(&name) {
                continue;
            }
            let Some(position) = sheet.settle(Cell::parse(cell), mark, line, &name)? else {
                bail!("line {line}: {} is `{}`, not a number. Remove the row", excerpt(&name), excerpt(cell))
            };
            let place = *places.entry(name).or_insert_with_key(|name| {
                joints.push(Joint { name: name.clone(), fields, ..Joint::default() });
                joints.len() - 1
            });
            let joint = &mut joints[place];
            ensure!(row.is_ended || fields >= joint.fields, ragged());
            joint.times.push(time);
            joint.lines.push(line);
            joint.positions.push(position);
        }
        ensure!(
            joints.len() <= MAX_COLUMNS,
            "it names over {MAX_COLUMNS} joints. Check that it holds joint states"
        );
        Ok(true)
    })?;
    Ok(joints)
}

/// Nanoseconds, which a float cannot hold exactly. A publisher that sets no stamp leaves it at 0,
/// and then the time of arrival serves.
fn stamp(row: &Row, clocks: &[usize]) -> Result<i128> {
    for &column in clocks {
        let cell = row.cells.get(column).unwrap_or_default().trim();
        let stamp: u64 = cell.parse().ok().with_context(|| {
            format!(
                "line {}: the stamp `{}` is not a whole number of nanoseconds. A spreadsheet rounds them, so use the \
                 file as rostopic wrote it",
                row.line,
                excerpt(cell)
            )
        })?;
        if stamp > 0 {
            return Ok(stamp.into());
        }
    }
    ensure!(!clocks.is_empty(), "it has no %time column. Use the file as rostopic wrote it");
    Ok(0)
}
