//! The page's markup. A table that is too wide for the window becomes a list of cards, so none is cut off.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use itertools::{Itertools, izip};

use crate::output::Table;
use crate::output::escape::markup;

/// Generous widths, in em, since the viewer chooses the font.
const LETTER: f32 = 0.64;
const INTERVAL_LETTER: f32 = 0.5;
/// A card's labels are set smaller than its values.
const LABEL_SCALE: f32 = 0.72;
const COLUMN_GAP: f32 = 1.2;
/// A field of a card holds this many em, as `cards.css` says. A longer one takes a line of its own.
const FIELD: f32 = 8.5;
/// Keeps the page quick to open.
pub const MOST_MEGABYTES: u64 = 48;

#[derive(Default)]
pub struct Page {
    body: String,
    /// The widths, in em, below which one of its tables becomes cards.
    table_widths: BTreeSet<usize>,
    /// The size of each video in it, in bytes.
    pub videos: Vec<u64>,
}

impl Page {
    pub fn add(&mut self, html: &str) {
        self.body += html;
    }

    /// `opening` is a tag's name and any attributes.
    pub fn add_text(&mut self, opening: &str, text: &str) {
        let tag = opening.split(' ').next().unwrap_or(opening);
        self.body += &format!("<{opening}>{}</{tag}>\n", markup(text));
    }

    pub fn add_list(&mut self, class: &str, items: &[String]) {
        if !items.is_empty() {
            self.body += &format!("<ul class=\"{class}\">\n");
            items.iter().for_each(|item| self.add_text("li", item));
            self.body += "</ul>\n";
        }
    }

    pub fn has_room_for(&self, video_bytes: u64) -> bool {
        self.videos.iter().sum::<u64>() + video_bytes <= MOST_MEGABYTES << 20
    }

    /// Counts a GIF or an MP4 as part of the page, and returns the markup that carries it.
    pub fn embed(&mut self, video: &[u8], caption: &str) -> String {
        self.videos.push(video.len() as u64);
        let caption = markup(caption);
        let data = STANDARD.encode(video);
        let player = if video.starts_with(b"GIF") {
            format!("<img alt=\"{caption}\" src=\"data:image/gif;base64,{data}\">")
        } else {
            format!(
                "<video controls autoplay loop muted playsinline src=\"data:video/mp4;base64,{data}\"></video>"
            )
        };
        format!("<figure>{player}<figcaption>{caption}</figcaption></figure>\n")
    }

    /// Adds nothing if the table is empty.
    pub fn add_section(&mut self, level: &str, heading: &str, table: &Table) {
        if !table.rows.is_empty() {
            self.add_text(level, heading);
            self.add_table(table);
        }
    }

    pub fn add_table(&mut self, table: &Table) {
        let widths = (0..table.header.len()).map(|column| cells_width(table, column)).collect_vec();
        // Two columns fit any window, if their text may break anywhere.
        let is_pair = widths.len() <= 2;
        let class = if is_pair {
            "pairs".to_owned()
        } else {
            let columns = widths.iter().zip(&table.header).map(|(cells, title)| cells.max(name_width(title)));
            let width = columns.map(|width| width + COLUMN_GAP).sum::<f32>().ceil() as usize;
            self.table_widths.insert(width);
            format!("needs-{width}")
        };

        self.body += &format!("<div class=\"table\"><table class=\"{class}\">\n<thead><tr>");
        for (column, title) in table.header.iter().enumerate() {
            let class = if column < table.name_columns { "" } else { " class=\"number\"" };
            self.body += &format!("<th{class}>{}</th>", markup(title));
        }
        self.body += "</tr></thead>\n<tbody>\n";
        for row in &table.rows {
            self.body += "<tr>";
            for (column, text, title, width) in izip!(0.., row, &table.header, &widths) {
                let (kind, content) =
                    if column < table.name_columns { ("name", name(text)) } else { ("number", number(text)) };
                let length = if width.max(LABEL_SCALE * name_width(title)) > FIELD { " long" } else { "" };
                let card = format!(" class=\"{kind}{length}\" data-label=\"{}\"", markup(title));
                let attributes = if is_pair { "" } else { &card };
                self.body += &format!("<td{attributes}>{content}</td>");
            }
            self.body += "</tr>\n";
        }
        self.body += "</tbody></table></div>\n";
        if !table.note.is_empty() {
            self.add_text("p class=\"note\"", &table.note);
        }
    }

    pub fn finish(self, title: &str) -> String {
        let cards = |width: &usize| {
            let rules = include_str!("cards.css").replace(".cards", &format!(".needs-{width}"));
            format!("@container (width < {width}em) {{\n{rules}}}\n")
        };
        let title = markup(title);
        format!(
            "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>{title}</title>\n\
             <style>\n{}{}</style>\n</head>\n<body>\n<h1>{title}</h1>\n{}</body>\n</html>\n",
            include_str!("page.css"),
            self.table_widths.iter().map(cards).join(""),
            self.body
        )
    }
}

/// Splits `0.5 [0.4, 0.6]` into its value and the rest.
fn split_interval(text: &str) -> (&str, &str) {
    text.find(['[', '(']).map_or((text, ""), |at| text.split_at(at))
}

fn number(text: &str) -> String {
    match split_interval(text) {
        (value, "") => markup(value),
        (value, interval) => format!("{}<small>{}</small>", markup(value), markup(interval)),
    }
}

/// A path may break after a slash, but not at a hyphen, which may be part of a number.
fn name(text: &str) -> String {
    let piece = |piece: &str| {
        let word = piece.trim_end();
        let space = &piece[word.len()..];
        if word.contains('-') {
            format!("<span class=\"whole\">{}</span>{space}", markup(word))
        } else {
            markup(piece).replace('/', "/<wbr>")
        }
    };
    text.split_inclusive([' ', '/']).map(piece).collect()
}

/// The width of the longest piece of a name that cannot break, in em.
fn name_width(text: &str) -> f32 {
    LETTER * text.split([' ', '/']).map(|piece| piece.chars().count()).fold(0, usize::max) as f32
}

/// The least width of a column's cells, in em.
fn cells_width(table: &Table, column: usize) -> f32 {
    let cell = |row: &Vec<String>| {
        if column < table.name_columns {
            return name_width(&row[column]);
        }
        let (value, interval) = split_interval(&row[column]);
        (LETTER * value.chars().count() as f32).max(INTERVAL_LETTER * interval.chars().count() as f32)
    };
    table.rows.iter().map(cell).fold(0.0, f32::max)
}
