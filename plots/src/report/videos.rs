//! The runs' videos, carried inside the page.

use super::html::{MOST_MEGABYTES, Page};
use super::tables::evaluation_files;
use crate::runs::Run;

pub fn add_gallery(page: &mut Page, runs: &[Run], warnings: &mut Vec<String>) {
    let mut videos = Vec::new();
    for (place, run) in runs.iter().enumerate() {
        let own = ["policy.gif", "policy.mp4"].map(|name| run.path.join(name));
        let paths =
            own.into_iter().filter(|path| path.is_file()).chain(evaluation_files(run, &["gif", "mp4"]));
        videos.extend(paths.enumerate().map(|(turn, path)| (turn, place, path)));
    }
    // Every run gets its first video in before any gets a second.
    videos.sort();
    let mut left_out = 0;
    let mut figures = vec![String::new(); runs.len()];
    for (_, place, path) in videos {
        if !page.has_room_for(path.metadata().map_or(0, |file| file.len())) {
            left_out += 1;
            continue;
        }
        let run = &runs[place];
        let name = format!("{}: {}", run.title(), path.strip_prefix(&run.path).unwrap_or(&path).display());
        match std::fs::read(&path) {
            Ok(bytes) => figures[place] += &page.embed(&bytes, &name),
            Err(error) => warnings.push(format!("left out {}: {error}", path.display())),
        }
    }
    if left_out > 0 {
        warnings.push(format!(
            "a page holds {MOST_MEGABYTES} MB of video, which leaves out {left_out}; report on fewer runs"
        ));
    }
    let figures = figures.concat();
    if !figures.is_empty() {
        page.add(&format!("<h2>Videos</h2>\n<div class=\"videos\">\n{figures}</div>\n"));
    }
}
