//! LeRobot's pictures. They are files within its Parquet files, or MP4 videos beside those.

use std::io::{BufRead, BufReader, Read, Seek};
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use image::DynamicImage;
use image::codecs::pnm::PnmDecoder;
use serde_json::Value;
use walkdir::WalkDir;

use super::{damaged, parquet};
use crate::demos::choose::excerpt;
use crate::demos::intake::{Intake, Sink};

/// A seek aims this many seconds early, so that rounding cannot skip an episode's first frame.
const EARLY: f64 = 1e-3;

/// `episodes` holds the episode's number for each row of the Parquet file at `path`.
pub fn add(root: &Path, info: &Value, path: &Path, episodes: &[f64], intake: &mut Intake) -> Result<()> {
    let features = info["features"].as_object().into_iter().flatten();
    let pictures = features
        .filter(|(name, own)| (own["dtype"] == "image" || own["dtype"] == "video") && !intake.ignores(name));
    let names = Vec::from_iter(pictures.map(|(name, _)| name.clone()));
    intake.add_pictures(&names, episodes.len(), |index, sink| {
        let name = &names[index];
        if info["features"][name]["dtype"] == "image" {
            return parquet::for_each_picture(path, name, |file| {
                push(image::load_from_memory(file).map_err(damaged)?, sink)
            });
        }
        let places = places(root, name)?;
        for rows in episodes.chunk_by(|a, b| a == b) {
            let place = places.iter().find(|place| place[0] == rows[0]);
            let video = root.join(video_path(info, name, rows[0], place)?);
            decode(&video, place.map_or(0.0, |place| place[3]), rows.len(), sink)
                .with_context(|| video.display().to_string())?;
        }
        Ok(())
    })
}

fn push(picture: DynamicImage, sink: &mut Sink) -> Result<()> {
    let [height, width] = [picture.height(), picture.width()].map(|size| size as usize);
    match picture.color().has_color() {
        true => sink.push(&picture.into_rgb8(), &[height, width, 3]),
        false => sink.push(&picture.into_luma8(), &[height, width]),
    }
}

/// In version 3 a video holds many episodes. This lists each one's number, chunk, file and first second.
fn places(root: &Path, name: &str) -> Result<Vec<[f64; 4]>> {
    let of_video = |part| format!("videos/{name}/{part}");
    let columns = [
        "episode_index".to_owned(),
        of_video("chunk_index"),
        of_video("file_index"),
        of_video("from_timestamp"),
    ];
    let files =
        WalkDir::new(root.join("meta/episodes")).follow_links(true).max_depth(2).into_iter().flatten();
    let mut places = Vec::new();
    for file in files.filter(|file| file.path().extension().is_some_and(|kind| kind == "parquet")) {
        let arrays = parquet::read(file.path(), |name| columns.iter().any(|known| known == name))
            .with_context(|| file.path().display().to_string())?;
        let found = columns.each_ref().map(|name| arrays.iter().find(|array| array.name == *name));
        if let [Some(a), Some(b), Some(c), Some(d)] = found {
            places.extend(
                (0..a.rows())
                    .map(|row| [a, b, c, d].map(|array| array.values.iter().nth(row).unwrap_or(f64::NAN))),
            );
        }
    }
    Ok(places)
}

/// Fills in the data set's pattern, such as `videos/{video_key}/file-{file_index:03d}.mp4`.
fn video_path(info: &Value, name: &str, episode: f64, place: Option<&[f64; 4]>) -> Result<PathBuf> {
    let pattern = info["video_path"]
        .as_str()
        .context("meta/info.json has no video_path. Copy it again from its source")?;
    let mut pieces = pattern.split('{');
    let mut path = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (field, rest) = piece.split_once('}').unwrap_or((piece, ""));
        let (field, form) = field.split_once(':').unwrap_or((field, ""));
        let digits = form.trim_end_matches('d').parse::<u8>().unwrap_or(0).into();
        let number = match field {
            "episode_index" => Some(episode),
            "episode_chunk" => info["chunks_size"].as_f64().map(|size| (episode / size).floor()),
            "chunk_index" => place.map(|place| place[1]),
            "file_index" => place.map(|place| place[2]),
            _ => None,
        };
        let value = number
            .map(|number| format!("{number:0digits$}"))
            .or((field == "video_key").then(|| name.to_owned()));
        path += &value.with_context(|| {
            format!(
                "the meta folder gives no {} for episode {episode}. Copy it again from its source",
                excerpt(field)
            )
        })?;
        path += rest;
    }
    ensure!(
        Path::new(&path).components().all(|part| matches!(part, Component::Normal(_))),
        "video_path in meta/info.json leads out of the data set. Correct it"
    );
    Ok(path.into())
}

/// LeRobot's videos are AV1 or H.264, which ffmpeg decodes.
fn decode(video: &Path, from: f64, count: usize, sink: &mut Sink) -> Result<()> {
    ensure!(video.is_file(), "it is missing. Download the data set's videos too");
    zpolicy_files::check_not_pointer(video)?;
    let mut complaints = tempfile::tempfile()?;
    let mut ffmpeg = Command::new("ffmpeg")
        .args(["-v", "error", "-ss", &format!("{:.6}", (from - EARLY).max(0.0))])
        // With its format fixed, a file cannot lead ffmpeg to others.
        .args(["-f", "mp4", "-i"])
        .arg(std::path::absolute(video)?)
        .args(["-frames:v", &count.to_string(), "-pix_fmt", "rgb24", "-c:v", "ppm", "-f", "image2pipe", "-"])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(complaints.try_clone()?)
        .spawn()
        .map_err(|error| {
            anyhow!("videos are decoded by ffmpeg, which cannot be started ({error}). Install it")
        })?;
    let (mut output, mut decoded) =
        (BufReader::new(ffmpeg.stdout.take().context("ffmpeg has no output")?), 0);
    let mut read = || {
        while !output.fill_buf()?.is_empty() {
            push(DynamicImage::from_decoder(PnmDecoder::new(&mut output)?)?, sink)?;
            decoded += 1;
        }
        anyhow::Ok(())
    };
    let outcome = read();
    drop(output);
    ffmpeg.wait()?;
    outcome?;
    let mut said = Vec::new();
    complaints.rewind().and_then(|()| complaints.take(300).read_to_end(&mut said))?;
    ensure!(
        decoded == count,
        damaged(format!(
            "it gives {decoded} of an episode's {count} frames. {}",
            String::from_utf8_lossy(&said).trim()
        ))
    );
    Ok(())
}
