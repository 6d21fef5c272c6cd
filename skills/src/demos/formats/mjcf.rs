//! Names the columns of a recorded MuJoCo state, from the model's XML.

use anyhow::{Context, Result};
use itertools::Itertools;
use roxmltree::{Document, Node};

#[derive(Debug, PartialEq)]
pub struct StateLayout {
    /// Each position's name, and whether it is a hinge with an actuator.
    pub positions: Vec<(String, bool)>,
    pub velocities: usize,
}

pub fn state_layout(xml: &str) -> Result<StateLayout> {
    let document = Document::parse(xml.trim_start_matches('\u{feff}')).context("it is not valid XML")?;
    let sections = |tag| document.root_element().children().filter(move |node| node.has_tag_name(tag));
    let actuators = sections("actuator").flat_map(|section| section.children());
    let driven = actuators.filter_map(|actuator| actuator.attribute("joint")).collect_vec();
    // MuJoCo numbers bodies in the document's order, and joints body by body, wherever a joint
    // stands among its body's children.
    let bodies =
        sections("worldbody").flat_map(|world| world.descendants()).filter(|node| node.has_tag_name("body"));
    let is_joint = |node: &Node| node.has_tag_name("joint") || node.has_tag_name("freejoint");
    // A class takes what it does not set from those around it.
    let default_type = |joint: Node| {
        let class = joint
            .attribute("class")
            .or_else(|| joint.ancestors().find_map(|body| body.attribute("childclass")));
        let named = sections("default")
            .flat_map(|top| top.descendants())
            .find(|node| class.is_some() && node.attribute("class") == class);
        let mut classes = named
            .into_iter()
            .flat_map(|class| class.ancestors())
            .chain(sections("default"))
            .filter(|node| node.has_tag_name("default"));
        classes.find_map(|class| class.children().find(|node| node.has_tag_name("joint"))?.attribute("type"))
    };

    let mut layout = StateLayout { positions: Vec::new(), velocities: 0 };
    for (index, joint) in bodies.flat_map(|body| body.children().filter(is_joint)).enumerate() {
        let name = joint.attribute("name").map_or(format!("joint{index}"), str::to_owned);
        let kind = match joint.attribute("type") {
            _ if joint.has_tag_name("freejoint") => "free",
            own => own.or_else(|| default_type(joint)).unwrap_or("hinge"),
        };
        let (parts, velocities): (&[&str], usize) = match kind {
            "free" => (&[".x", ".y", ".z", ".qw", ".qx", ".qy", ".qz"], 6),
            "ball" => (&[".qw", ".qx", ".qy", ".qz"], 3),
            _ => (&[""], 1),
        };
        let is_driven = kind == "hinge" && driven.contains(&name.as_str());
        layout.positions.extend(parts.iter().map(|part| (format!("{name}{part}"), is_driven)));
        layout.velocities += velocities;
    }
    Ok(layout)
}
