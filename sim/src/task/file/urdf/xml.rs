//! Reads XML as leniently as ROS does, and edits its text in place.

use std::ops::Range;

use anyhow::{Result, anyhow};
use roxmltree::{Document, Error, Node, ParsingOptions};

pub fn parse(text: &str) -> Result<Document<'_>> {
    try_parse(text).map_err(|error| anyhow!("it is not valid XML: {error}. Mend it there"))
}

fn try_parse(text: &str) -> Result<Document<'_>, Error> {
    Document::parse_with_options(text, ParsingOptions { allow_dtd: true, ..ParsingOptions::default() })
}

/// Removes the comments and the declaration, whose rules real files often break. Lines keep their numbers.
pub fn without_comments(bytes: &[u8]) -> String {
    let mut text = String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned();
    for (opening, closing) in [("<!--", "-->"), ("<?xml", "?>")] {
        let mut kept = String::new();
        let mut rest = &*text;
        while let Some((before, after)) = rest.split_once(opening)
            && let Some((inside, after)) = after.split_once(closing)
        {
            kept.push_str(before);
            kept.extend(inside.matches('\n'));
            rest = after;
        }
        text = kept + rest;
    }
    text
}

/// Declares on a URDF's root each prefix that is used and not declared, as Gazebo's often are.
pub fn declare_prefixes(text: &mut String) {
    const MAX_PREFIXES: usize = 32;
    for _ in 0..MAX_PREFIXES {
        let Err(Error::UnknownNamespace(prefix, _)) = try_parse(text) else { return };
        *text = text.replacen("<robot", &format!("<robot xmlns:{prefix}=\"{prefix}\""), 1);
    }
}

pub fn children<'a>(node: Node<'a, 'a>, tag: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.children().filter(move |child| child.has_tag_name(tag))
}

pub fn line(node: Node) -> u32 {
    node.document().text_pos_at(node.range().start).row
}

pub fn escaped(value: &str) -> String {
    value.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;")
}

/// Gathers changes to the text of a parsed document.
#[derive(Default)]
pub struct Edits(Vec<(Range<usize>, String)>);

impl Edits {
    /// Sets an attribute, whether or not the element has it.
    pub fn set(&mut self, node: Node, name: &str, value: impl ToString) {
        self.remove(node, name);
        let at = node.range().start + 1 + node.tag_name().name().len();
        self.0.push((at..at, format!(" {name}=\"{}\"", escaped(&value.to_string()))));
    }

    pub fn remove(&mut self, node: Node, name: &str) {
        self.0.extend(node.attribute_node(name).map(|attribute| (attribute.range(), String::new())));
    }

    pub fn delete(&mut self, node: Node) {
        self.0.push((node.range(), String::new()));
    }

    /// Adds elements at the end of one.
    pub fn append(&mut self, node: Node, elements: &str) {
        let Range { start, end } = node.range();
        let whole = &node.document().input_text()[start..end];
        self.0.push(match whole.ends_with("/>") {
            true => (end - 2..end, format!(">{elements}</{}>", node.tag_name().name())),
            false => {
                let at = start + whole.rfind('<').unwrap_or_default();
                (at..at, elements.to_owned())
            }
        });
    }

    pub fn apply(mut self, text: &str) -> String {
        self.0.sort_by_key(|(range, _)| (range.start, range.end));
        let mut edited = String::new();
        let mut done = 0;
        for (range, new) in self.0 {
            edited += &text[done..range.start];
            edited += &new;
            done = range.end;
        }
        edited + &text[done..]
    }
}
