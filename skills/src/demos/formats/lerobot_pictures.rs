//! LeRobot's pictures. They are files within its Parquet files, or MP4 videos beside those.

use std::ops::Range;
use std::path::{Component, Path};

use anyhow::{Context, Result, bail, ensure};
use image::DynamicImage;
use itertools::{Itertools, izip};
use serde_json::Value;
use walkdir::WalkDir;

use super::arrays::find;
use super::video::Video;
use super::{encoded, parquet};
use crate::demos::{Intake, Sink, excerpt};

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

/// The Parquet file at `path` has `rows` rows. `episodes` has the number of each of its episodes, and its rows' stamps.
pub fn add(
    root: &Path,
    info: &Value,
    path: &Path,
    rows: usize,
    episodes: impl Iterator<Item = (f64, Vec<f64>)> + Clone,
    intake: &mut Intake,
) -> Result<()> {
    let features = info["features"].as_object().into_iter().flatten();
    let pictures = features
        .filter(|(name, own)| (own["dtype"] == "image" || own["dtype"] == "video") && !intake.ignores(name));
    let names = pictures.map(|(name, _)| name.clone()).collect_vec();
    intake.add_pictures(&names, rows, |index, sink| {
        let name = &names[index];
        let feature = &info["features"][name];
        if feature["dtype"] == "image" {
            ensure!(
                parquet::for_each_bytes(
                    path,
                    |parts| parts == [name, "bytes"],
                    |file| encoded::push(file, sink)
                )?,
                "the file does not hold its pictures. Save the data set with them embedded, as LeRobot does"
            );
            return Ok(());
        }
        let places = places(root, name)?;
        let depths = depths(feature);
        let mut latest: Option<Video> = None;
        for (episode, stamps) in episodes.clone() {
            let place = places.iter().find(|place| place.episode == episode);
            let path = root.join(video_path(info, name, episode, place)?);
            let mut read = || {
                let video = latest.take().filter(|video| video.path == path);
                let video = latest.insert(video.map_or_else(|| Video::open(&path), Ok)?);
                let frames = video.frames_of(seconds(place, &places), &stamps)?;
                video.decode(&frames, depths.is_some(), |picture| push(picture, &depths, sink))
            };
            read().with_context(|| format!("{}, episode {episode}", path.display()))?;
        }
        Ok(())
    })
}

fn push(picture: DynamicImage, depths: &Option<Vec<f32>>, sink: &mut Sink) -> Result<()> {
    let Some(depths) = depths else { return encoded::push_decoded(picture, sink) };
    let axes = [picture.height() as usize, picture.width() as usize];
    let metres = picture.into_luma16().iter().map(|level| depths[usize::from(level >> 4)]).collect_vec();
    sink.push_floats(&metres, &axes)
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

fn places(root: &Path, name: &str) -> Result<Vec<Place>> {
    let columns = ["episode_index", "videos/*/chunk_index", "videos/*/file_index", "videos/*/from_timestamp"]
        .map(|column| column.replace('*', name));
    let files =
        WalkDir::new(root.join("meta/episodes")).follow_links(true).max_depth(2).into_iter().flatten();
    let mut places = Vec::new();
    for file in files.filter(|file| file.path().extension().is_some_and(|kind| kind == "parquet")) {
        let arrays = parquet::read(file.path(), |name| columns.iter().any(|known| known == name))
            .with_context(|| file.path().display().to_string())?;
        let column = |name: &String| Some(find(&arrays, name)?.column(0));
        if let [Some(episodes), Some(chunks), Some(files), Some(starts)] = columns.each_ref().map(column) {
            let rows = izip!(episodes.iter(), chunks.iter(), files.iter(), starts.iter());
            places.extend(rows.map(|(episode, chunk, file, start)| Place { episode, chunk, file, start }));
        }
    }
    Ok(places)
}

/// Fills in the data set's pattern, such as `videos/{video_key}/file-{file_index:03d}.mp4`.
fn video_path(info: &Value, name: &str, episode: f64, place: Option<&Place>) -> Result<String> {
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
        path += &match number {
            Some(number) => format!("{number:0digits$}{rest}"),
            None if field == "video_key" => format!("{name}{rest}"),
            None => bail!(
                "the meta folder gives no {} for episode {episode}. Copy it again from its source",
                excerpt(field)
            ),
        };
    }
    ensure!(
        Path::new(&path).components().all(|part| matches!(part, Component::Normal(_))),
        "video_path in meta/info.json leads out of the data set. Correct it"
    );
    Ok(path)
}
