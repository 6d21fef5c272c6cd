//! LeRobot's pictures. They are files within its Parquet files, or MP4 videos beside those.

use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use image::DynamicImage;
use serde_json::Value;
use walkdir::WalkDir;

use super::video::Video;
use super::{encoded, parquet};
use crate::demos::choose::excerpt;
use crate::demos::intake::{Intake, Sink};

/// The largest of the 12-bit codes in a video of depth.
const MAX_DEPTH_CODE: f64 = 4095.0;

/// Where an episode is in the videos of version 3, each of which holds many.
struct Place {
    episode: f64,
    chunk: f64,
    file: f64,
    /// The second at which it starts.
    start: f64,
}

/// `episodes` holds the episode's number for each row of the Parquet file at `path`.
pub fn add(root: &Path, info: &Value, path: &Path, episodes: &[f64], intake: &mut Intake) -> Result<()> {
    let features = info["features"].as_object().into_iter().flatten();
    let pictures = features
        .filter(|(name, own)| (own["dtype"] == "image" || own["dtype"] == "video") && !intake.ignores(name));
    let names = Vec::from_iter(pictures.map(|(name, _)| name.clone()));
    let uses_stamps = !intake.ignores("timestamp");
    intake.add_pictures(&names, episodes.len(), |index, sink| {
        let name = &names[index];
        if info["features"][name]["dtype"] == "image" {
            return parquet::for_each_picture(path, name, |file| encoded::push(file, sink));
        }
        let stamps = parquet::read(path, |name| uses_stamps && name == "timestamp")?;
        let stamps =
            stamps.first().map_or_else(|| steady_stamps(info, episodes), |stamps| stamps.column(0).to_vec());
        add_videos(root, info, name, episodes, &stamps, sink)
    })
}

/// Each row's seconds into its episode, at the data set's rate.
fn steady_stamps(info: &Value, episodes: &[f64]) -> Vec<f64> {
    let fps = info["fps"].as_f64().unwrap_or(f64::NAN);
    episodes.chunk_by(|a, b| a == b).flat_map(|rows| 0..rows.len()).map(|row| row as f64 / fps).collect()
}

fn add_videos(
    root: &Path,
    info: &Value,
    name: &str,
    episodes: &[f64],
    mut stamps: &[f64],
    sink: &mut Sink,
) -> Result<()> {
    let places = places(root, name)?;
    let depths = depths(&info["features"][name]);
    let mut latest: Option<Video> = None;
    for rows in episodes.chunk_by(|a, b| a == b) {
        let own_stamps = stamps.split_off(..rows.len()).context("some rows have no timestamp")?;
        let place = places.iter().find(|place| place.episode == rows[0]);
        let path = root.join(video_path(info, name, rows[0], place)?);
        let mut read = || {
            let video = latest.take().filter(|video| video.path == path);
            let video = latest.insert(video.map_or_else(|| Video::open(&path), Ok)?);
            let frames = video.frames_of(seconds(place, &places), own_stamps)?;
            video.decode(&frames, depths.is_some(), |picture| match &depths {
                Some(depths) => push_depth(picture, depths, sink),
                None => encoded::push_decoded(picture, sink),
            })
        };
        read().with_context(|| format!("{}, episode {}", path.display(), rows[0]))?;
    }
    Ok(())
}

/// The part of its video that an episode fills. It ends where the next begins.
fn seconds(place: Option<&Place>, places: &[Place]) -> Range<f64> {
    let Some(place) = place else { return 0.0..f64::INFINITY };
    let is_later =
        |other: &&Place| other.chunk == place.chunk && other.file == place.file && other.start > place.start;
    place.start..places.iter().filter(is_later).map(|other| other.start).fold(f64::INFINITY, f64::min)
}

/// The metres that each code stands for, if the feature is a video of depth as LeRobot quantises it.
fn depths(feature: &Value) -> Option<Vec<f32>> {
    let info = &feature["info"];
    let near = info["video.depth_min"].as_f64()?;
    let far = info["video.depth_max"].as_f64()?;
    let shift = info["video.shift"].as_f64().filter(|_| info["video.use_log"] != false);
    let metres = |code: u16| {
        let share = f64::from(code) / MAX_DEPTH_CODE;
        match shift {
            // What the sensor could not measure is clipped to the first code.
            _ if code == 0 => f64::NAN,
            Some(shift) => (near + shift) * ((far + shift) / (near + shift)).powf(share) - shift,
            None => near + share * (far - near),
        }
    };
    Some((0..=MAX_DEPTH_CODE as u16).map(|code| metres(code) as f32).collect())
}

fn push_depth(picture: DynamicImage, depths: &[f32], sink: &mut Sink) -> Result<()> {
    let axes = [picture.height(), picture.width()].map(|size| size as usize);
    let metres = Vec::from_iter(picture.into_luma16().iter().map(|level| depths[usize::from(level >> 4)]));
    sink.push_floats(&metres, &axes)
}

fn places(root: &Path, name: &str) -> Result<Vec<Place>> {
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
        let column = |name: &String| Some(arrays.iter().find(|array| array.name == *name)?.column(0));
        if let [Some(episodes), Some(chunks), Some(files), Some(starts)] = columns.each_ref().map(column) {
            places.extend((0..episodes.len()).map(|row| Place {
                episode: episodes.get(row),
                chunk: chunks.get(row),
                file: files.get(row),
                start: starts.get(row),
            }));
        }
    }
    Ok(places)
}

/// Fills in the data set's pattern, such as `videos/{video_key}/file-{file_index:03d}.mp4`.
fn video_path(info: &Value, name: &str, episode: f64, place: Option<&Place>) -> Result<PathBuf> {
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
            "chunk_index" => place.map(|place| place.chunk),
            "file_index" => place.map(|place| place.file),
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
