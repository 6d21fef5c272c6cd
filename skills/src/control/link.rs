//! Which of the skills' columns drives each of a robot's, as `skills.map` and their names say.

use anyhow::{Context, Result, bail, ensure};
use itertools::{Itertools, chain};

use crate::demos::{Affine, Column, Role};

/// A robot's column is `scale` × the skills' `column` + `offset`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Wire {
    pub column: usize,
    pub scale: f32,
    pub offset: f32,
}

#[derive(Debug)]
pub struct Link {
    /// The wire that drives each of the robot's columns. `None` holds the column still.
    pub(crate) wires: Vec<Option<Wire>>,
    /// The robot's columns that nothing drives, though `skills.map` does not say so.
    pub absent: Vec<String>,
    /// Those of them that are joints where the skills have a gripper, each with that gripper's name.
    pub gripper_joints: Vec<[String; 2]>,
}

impl Link {
    /// Refuses skills that would move none of the robot's arms.
    pub fn new(skills: &[Column], robot: &[Column], robot_name: &str, map: &[String]) -> Result<Self> {
        let find = |wanted: &str, role: Role| {
            skills.iter().position(|column| {
                // LeRobot calls the joint `elbow` `elbow.pos`.
                let names = [&*column.name, column.name.trim_end_matches(".pos")];
                names.iter().any(|name| name.eq_ignore_ascii_case(wanted)) && column.role == role
            })
        };
        let plain = |column| Wire { column, scale: 1.0, offset: 0.0 };
        let mut wires = robot.iter().map(|wanted| find(&wanted.name, wanted.role).map(plain)).collect_vec();
        let mut is_mapped = vec![false; robot.len()];
        // Data sets name their actions in many ways, but keep an environment's order.
        let is_action = |column: &Column| column.role == Role::Action;
        if skills.len() == robot.len() && skills.iter().chain(robot).all(is_action) && wires.contains(&None) {
            wires = (0..robot.len()).map(|column| Some(plain(column))).collect();
        }
        for rule in map {
            let mut apply = || {
                let (target, source) =
                    rule.split_once('=').context("it has no =. Write ROBOT_COLUMN=SKILL_COLUMN")?;
                let Some(index) =
                    robot.iter().position(|column| column.name.eq_ignore_ascii_case(target.trim()))
                else {
                    bail!("{robot_name} has no {}. It has {}", target.trim(), names(robot));
                };
                ensure!(
                    !std::mem::replace(&mut is_mapped[index], true),
                    "an earlier rule sets it too. Remove one"
                );
                wires[index] = parse(source, skills)?;
                Ok(())
            };
            apply().with_context(|| format!("skills.map, `{rule}`"))?;
        }
        ensure!(
            robot.iter().zip(&wires).any(|(column, wire)| column.role != Role::Gripper && wire.is_some()),
            "they are for another robot: {robot_name} needs {}, and they have {}. Use this robot's demonstrations, \
             or match the columns with skills.map",
            names(robot),
            if skills.is_empty() { "no recorded actions or poses".to_owned() } else { names(skills) }
        );
        let absent = (0..robot.len())
            .filter(|&index| wires[index].is_none() && !is_mapped[index])
            .map(|index| robot[index].name.clone())
            .collect_vec();
        let namesake = |name: &String| Some([name.clone(), skills[find(name, Role::Gripper)?].name.clone()]);
        Ok(Self { gripper_joints: absent.iter().filter_map(namesake).collect(), absent, wires })
    }

    /// For each of the robot's columns, the skills' column that drives it, and the map from that.
    pub fn sources(&self) -> impl Iterator<Item = Option<(usize, Affine)>> {
        let source =
            |wire: Wire| (wire.column, Affine { scale: wire.scale.into(), offset: wire.offset.into() });
        self.wires.iter().map(move |wire| wire.map(source))
    }

    /// Leaves a held column of `robot` as it is.
    pub fn to_robot(&self, skills: &[f32], robot: &mut [f32]) {
        for (value, wire) in robot.iter_mut().zip(&self.wires) {
            *value = wire.map_or(*value, |wire| wire.scale * skills[wire.column] + wire.offset);
        }
    }

    /// A column that drives several reads the first. One that drives none is left as it is.
    pub fn to_skills(&self, robot: &[f32], skills: &mut [f32]) {
        for (value, wire) in robot.iter().zip(&self.wires).rev() {
            if let Some(wire) = wire {
                skills[wire.column] = (value - wire.offset) / wire.scale;
            }
        }
    }
}

fn names(columns: &[Column]) -> String {
    columns.iter().map(|column| &column.name).join(", ")
}

/// Reads `hold`, or `[OFFSET+] [SCALE*] COLUMN [*SCALE | /DIVISOR] [+OFFSET]`, where each + may be a −.
/// A name may hold any character, so the longest one that leaves such a form around it is taken.
fn parse(text: &str, skills: &[Column]) -> Result<Option<Wire>> {
    let squeezed = |text: &str| text.to_lowercase().replace('−', "-").split_whitespace().collect::<String>();
    let text = squeezed(text);
    let mut order = (0..skills.len()).sorted_by_key(|&column| std::cmp::Reverse(skills[column].name.len()));
    let read = |column: usize| {
        let name = squeezed(&skills[column].name);
        text.match_indices(&name).find_map(|(at, _)| {
            let (first_offset, first_scale) = prefix(&text[..at])?;
            let (scale, offset) = suffix(&text[at + name.len()..])?;
            let wire = Wire { column, scale: first_scale * scale, offset: first_offset + offset };
            (wire.scale.is_normal() && wire.offset.is_finite()).then_some(wire)
        })
    };
    match order.find_map(read) {
        None if text != "hold" => bail!(
            "write `hold`, or one of the skills' columns with any scale and offset, as in 1-grip/100. They have {}",
            names(skills)
        ),
        wire => Ok(wire),
    }
}

/// Every way to cut `text` in two before a sign, or at either end.
fn cuts(text: &str) -> impl Iterator<Item = (&str, &str)> {
    chain!([0], text.match_indices(['+', '-']).map(|(at, _)| at), [text.len()]).map(|at| text.split_at(at))
}

fn offset(text: &str) -> Option<f32> {
    if text.is_empty() { Some(0.0) } else { text.parse().ok() }
}

/// The offset and the scale that stand before a name.
fn prefix(text: &str) -> Option<(f32, f32)> {
    cuts(text).find_map(|(first, factor)| {
        let scale = match factor {
            "" if first.is_empty() => 1.0,
            "+" => 1.0,
            "-" => -1.0,
            _ => factor.strip_suffix('*')?.parse().ok()?,
        };
        Some((offset(first)?, scale))
    })
}

/// The scale and the offset that stand after a name.
fn suffix(text: &str) -> Option<(f32, f32)> {
    cuts(text).filter(|(_, last)| last.is_empty() || last.starts_with(['+', '-'])).find_map(
        |(factor, last)| {
            let scale = match factor.split_at_checked(1) {
                None if factor.is_empty() => 1.0,
                Some(("*", number)) => number.parse().ok()?,
                Some(("/", number)) => number.parse::<f32>().ok()?.recip(),
                _ => return None,
            };
            Some((scale, offset(last)?))
        },
    )
}

#[cfg(test)]
mod tests {
    use zpolicy_kernels::Stream;

    use super::*;

    fn columns(names: &[&str]) -> Vec<Column> {
        let role = |name: &str| if name.contains("grip") { Role::Gripper } else { Role::Joint };
        names.iter().map(|&name| Column { name: name.into(), role: role(name) }).collect()
    }

    fn link(map: &[&str]) -> Result<Link> {
        let map: Vec<_> = map.iter().map(|&rule| rule.to_owned()).collect();
        Link::new(
            &columns(&["j1", "j10", "arm/j-2", "Grip 1"]),
            &columns(&["a", "b", "c", "gripper"]),
            "arm",
            &map,
        )
    }

    #[test]
    fn rules_rename_rescale_and_hold_and_can_be_undone() {
        let link = link(&["a = -j10", "B=2*arm/j-2 - 0.5", "gripper=1 - grip 1/100"]).unwrap();
        let mut robot = [9.0; 4];
        let mut skills = [7.0; 4];
        link.to_robot(&[1.0, 2.0, 3.0, 25.0], &mut robot);
        link.to_skills(&robot, &mut skills);
        assert_eq!(
            (robot, skills, link.absent),
            ([-2.0, 5.5, 9.0, 0.75], [7.0, 2.0, 3.0, 25.0], vec!["c".into()])
        );
    }

    #[test]
    fn a_bad_rule_is_named_with_what_would_do() {
        let error = |map: &[&str]| format!("{:#}", link(map).unwrap_err());
        assert!(error(&["gripper=grip 1"]).contains("arm needs a, b, c, gripper, and they have j1, j10"));
        assert!(error(&["d=j1"]).contains("`d=j1`: arm has no d. It has a, b"));
        assert!(error(&["a=j1", "a=hold"]).contains("an earlier rule"));
        for rule in ["a=j2", "a=j11", "a=2j1", "a=j1/0", "a=0*j1", "a=j1+j10", "a=j1+nan", "a="] {
            assert!(error(&[rule]).contains("They have j1, j10"), "{rule}");
        }
    }

    #[test]
    fn any_scale_and_offset_read_back_and_no_text_panics() {
        let skills = columns(&["j1", "é-1"]);
        let mut stream = Stream::new(0, "rules", 0);
        for _ in 0..500 {
            let wire = Wire { column: stream.below(2), scale: stream.normal(), offset: stream.normal() };
            let name = &skills[wire.column].name;
            let Wire { scale, offset, .. } = wire;
            for text in [
                format!("{scale:e}*{name}{offset:+e}"),
                format!("{offset}{scale:+} * {name}"),
                format!("{name}*{scale}{offset:+}"),
            ] {
                assert_eq!(parse(&text, &skills).unwrap(), Some(wire), "{text}");
            }
            let pieces = ["j1", "é", "é-1", "-", "+", "*", "/", "1", "e", ".", " "];
            let text: String = (0..stream.below(7)).map(|_| pieces[stream.below(pieces.len())]).collect();
            assert!(
                parse(&text, &skills).map_or(true, |wire| wire.is_some_and(|wire| wire.scale.is_normal()))
            );
        }
    }
}
