//! Reads the triangles of a COLLADA scene, in metres. As in ROS, its `up_axis` turns nothing.

use std::collections::HashMap;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use glam::{DMat4, DVec3};
use roxmltree::Node;

use super::xml::{self, children};

/// Nodes can refer to each other, so a small file could ask for any amount of work.
const MAX_DEPTH: usize = 64;
const MAX_PARTS: usize = 10_000_000;

pub type Triangle = [DVec3; 3];

struct Reader<'a> {
    by_id: HashMap<&'a str, Node<'a, 'a>>,
    triangles: Vec<Triangle>,
    nodes: usize,
}

pub fn triangles(bytes: &[u8]) -> Result<Vec<Triangle>> {
    let text = xml::without_comments(bytes);
    let document = xml::parse(&text)?;
    let root = document.root_element();
    // Some exporters give a node the id of its geometry, which comes first.
    let by_id = root.descendants().rev().filter_map(|node| Some((node.attribute("id")?, node))).collect();
    let mut reader = Reader { by_id, triangles: Vec::new(), nodes: 0 };
    let unit = children(root, "asset").flat_map(|asset| children(asset, "unit")).next();
    let metres = unit.and_then(|unit| unit.attribute("meter")?.trim().replace(',', ".").parse().ok());
    let frame = DMat4::from_scale(DVec3::splat(metres.unwrap_or(1.0)));
    let all = |tag: &'static str| root.descendants().filter(move |node| node.has_tag_name(tag));
    let chosen = all("instance_visual_scene").next().and_then(|instance| reader.target(instance, "url").ok());
    let read = match chosen.or_else(|| all("visual_scene").next()) {
        Some(scene) => reader.add_node(scene, frame, 0),
        None => all("geometry").try_for_each(|geometry| reader.add_geometry(geometry, frame)),
    };
    read.map_err(|error| anyhow::anyhow!("{error:#}. Export it again, or convert it to STL"))?;
    Ok(reader.triangles)
}

fn place(node: Node) -> String {
    format!("its <{}> on line {}", node.tag_name().name(), xml::line(node))
}

fn numbers<T: FromStr>(node: Node) -> Result<Vec<T>> {
    node.text()
        .unwrap_or_default()
        .split_whitespace()
        .map(|word| word.replace(',', ".").parse().ok())
        .collect::<Option<_>>()
        .with_context(|| format!("{} holds more than numbers", place(node)))
}

fn input<'a>(node: Node<'a, 'a>, semantic: &str) -> Result<Node<'a, 'a>> {
    children(node, "input")
        .find(|input| input.attribute("semantic") == Some(semantic))
        .with_context(|| format!("{} has no {semantic} input", place(node)))
}

fn whole(node: Node, name: &str) -> Option<usize> {
    node.attribute(name)?.trim().parse().ok()
}

/// Returns the identity for an element that is no transform.
fn transform(node: Node) -> Result<DMat4> {
    let tag = node.tag_name().name();
    if !matches!(tag, "matrix" | "translate" | "rotate" | "scale") {
        return Ok(DMat4::IDENTITY);
    }
    Ok(match (tag, &numbers::<f64>(node)?[..]) {
        ("matrix", rows) if rows.len() == 16 => DMat4::from_cols_slice(rows).transpose(),
        ("translate", &[x, y, z]) => DMat4::from_translation(DVec3::new(x, y, z)),
        ("scale", &[x, y, z]) => DMat4::from_scale(DVec3::new(x, y, z)),
        ("rotate", &[x, y, z, degrees]) => DVec3::new(x, y, z)
            .try_normalize()
            .map_or(DMat4::IDENTITY, |axis| DMat4::from_axis_angle(axis, degrees.to_radians())),
        _ => anyhow::bail!("{} has too many or too few numbers", place(node)),
    })
}

impl<'a> Reader<'a> {
    fn target(&self, node: Node, attribute: &str) -> Result<Node<'a, 'a>> {
        let id = node.attribute(attribute).unwrap_or_default().trim_start_matches('#');
        self.by_id.get(id).copied().with_context(|| format!("{} refers to nothing in the file", place(node)))
    }

    fn add_node(&mut self, node: Node, parent: DMat4, depth: usize) -> Result<()> {
        self.nodes += 1;
        let is_bounded = depth <= MAX_DEPTH && self.nodes + self.triangles.len() <= MAX_PARTS;
        ensure!(is_bounded, "its scene holds itself, or over {MAX_PARTS} parts");
        let frame = node.children().try_fold(parent, |frame, child| anyhow::Ok(frame * transform(child)?))?;
        for child in node.children() {
            match child.tag_name().name() {
                "node" => self.add_node(child, frame, depth + 1)?,
                "instance_node" => self.add_node(self.target(child, "url")?, frame, depth + 1)?,
                "instance_geometry" => self.add_geometry(self.target(child, "url")?, frame)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn positions(&self, vertices: Node) -> Result<Vec<DVec3>> {
        let source = self.target(input(vertices, "POSITION")?, "source")?;
        let array = children(source, "float_array").next();
        let values = numbers(array.with_context(|| format!("{} has no <float_array>", place(source)))?)?;
        let stride = source.descendants().find_map(|node| whole(node, "stride")).unwrap_or(3).max(3);
        Ok(values.chunks_exact(stride).map(DVec3::from_slice).collect())
    }

    fn add_geometry(&mut self, geometry: Node, frame: DMat4) -> Result<()> {
        for shapes in children(geometry, "mesh").flat_map(|mesh| mesh.children()) {
            let tag = shapes.tag_name().name();
            if !matches!(tag, "triangles" | "polylist" | "polygons" | "trifans" | "tristrips") {
                continue;
            }
            let input = input(shapes, "VERTEX")?;
            let positions = self.positions(self.target(input, "source")?)?;
            // Each corner has an index for each input, such as its normal.
            let last = children(shapes, "input").filter_map(|input| whole(input, "offset")).max();
            for list in children(shapes, "p") {
                let corners = numbers::<usize>(list)?
                    .into_iter()
                    .skip(whole(input, "offset").unwrap_or(0))
                    .step_by(last.unwrap_or(0).saturating_add(1))
                    .map(|at| Some(frame.transform_point3(*positions.get(at)?)))
                    .collect::<Option<Vec<_>>>()
                    .with_context(|| format!("{} names a vertex that is missing", place(list)))?;
                let counts = match children(shapes, "vcount").next() {
                    Some(counts) => numbers(counts)?,
                    None if tag == "triangles" => vec![3; corners.len() / 3],
                    None => vec![corners.len()],
                };
                let mut rest = &corners[..];
                for count in counts {
                    let polygon =
                        rest.split_off(..count).with_context(|| format!("{} is cut short", place(list)))?;
                    self.add_polygon(polygon, tag == "tristrips", frame.determinant() < 0.0);
                }
            }
        }
        Ok(())
    }

    fn add_polygon(&mut self, corners: &[DVec3], is_strip: bool, is_mirrored: bool) {
        for last in 2..corners.len() {
            let first = if is_strip { last - 2 } else { 0 };
            let mut triangle = [corners[first], corners[last - 1], corners[last]];
            if is_mirrored != (first % 2 == 1) {
                triangle.reverse();
            }
            self.triangles.push(triangle);
        }
    }
}
