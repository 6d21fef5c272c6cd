//! The runs' videos, carried inside the page.

use std::fs;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::tables::evaluation_files;
use crate::curves::GroupKey;
use crate::output::escape::markup;
use crate::runs::Run;

/// Keeps the page quick to open.
const MOST_MEGABYTES: u64 = 48;

pub fn fits(bytes: u64) -> bool {
    bytes <= MOST_MEGABYTES << 20
}

pub fn picture(gif: &[u8], caption: &str) -> String {
    let caption = markup(caption);
    format!(
        "<figure><img alt=\"{caption}\" src=\"data:image/gif;base64,{}\">\
         <figcaption>{caption}</figcaption></figure>\n",
        STANDARD.encode(gif)
    )
}

fn player(mp4: &[u8], caption: &str) -> String {
    format!(
        "<figure><video controls autoplay loop muted playsinline src=\"data:video/mp4;base64,{}\"></video>\
         <figcaption>{}</figcaption></figure>\n",
        STANDARD.encode(mp4),
        markup(caption)
    )
}

/// Returns the HTML, and how many videos it holds. The page already has `taken` bytes of video.
pub fn gallery(runs: &[(Run, GroupKey)], taken: u64, warnings: &mut Vec<String>) -> (String, usize) {
    let mut videos: Vec<(usize, usize, PathBuf)> = Vec::new();
    for (place, (run, _)) in runs.iter().enumerate() {
        let own = ["policy.gif", "policy.mp4"].map(|name| run.path.join(name));
        let paths =
            own.into_iter().filter(|path| path.is_file()).chain(evaluation_files(run, &["gif", "mp4"]));
        videos.extend(paths.enumerate().map(|(turn, path)| (turn, place, path)));
    }
    // Every run gets its first video in before any gets a second.
    videos.sort();
    let mut room = (MOST_MEGABYTES << 20).saturating_sub(taken);
    let mut left_out = 0;
    let mut figures = vec![Vec::new(); runs.len()];
    for (_, place, path) in videos {
        let Some(rest) = room.checked_sub(path.metadata().map_or(0, |file| file.len())) else {
            left_out += 1;
            continue;
        };
        let bytes = match fs::read(&path) {
            Ok(bytes) => bytes,
            Err(error) => {
                warnings.push(format!("left out {}: {error}", path.display()));
                continue;
            }
        };
        room = rest;
        let run = &runs[place].0;
        let name = format!("{}: {}", run.title(), path.strip_prefix(&run.path).unwrap_or(&path).display());
        let is_gif = path.extension().is_some_and(|ending| ending == "gif");
        figures[place].push(if is_gif { picture(&bytes, &name) } else { player(&bytes, &name) });
    }
    if left_out > 0 {
        warnings.push(format!(
            "a page holds {MOST_MEGABYTES} MB of video, which leaves out {left_out}; report on fewer runs"
        ));
    }
    let figures = figures.concat();
    (format!("<div class=\"videos\">\n{}</div>\n", figures.concat()), figures.len())
}
