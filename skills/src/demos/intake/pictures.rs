//! Takes a data set's pictures one at a time, as the images that a task observes.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use zpolicy_files::picture::{Crop, Shape, adapt};
use zpolicy_files::plain;

use super::Intake;
use crate::demos::choose::{excerpt, listed};
use crate::demos::{Frame, FrameFile};

/// Lists the images that a task observes, and keeps their frames.
pub struct Wanted {
    images: Vec<(String, Shape, Crop)>,
    file: Arc<FrameFile>,
}

impl Wanted {
    pub fn new(images: Vec<(String, Shape, Crop)>) -> Result<Self> {
        let file = FrameFile::new(images.iter().map(|(_, shape, _)| shape.iter().product::<usize>()).sum())?;
        Ok(Self { images, file })
    }

    /// Finds each image among the data's pictures: by a rule, by its name, or as the only one.
    fn find(&self, found: &[String], rules: &[String]) -> Result<Vec<usize>> {
        let (names, mut chosen) =
            (Vec::from_iter(self.images.iter().map(|image| &*image.0)), vec![None; self.images.len()]);
        let advice = || {
            format!(
                "The task observes {}, and the data has {}. Say which is which, as in demos.cameras={}={}",
                listed(&names),
                listed(found),
                names[0],
                excerpt(&found[0])
            )
        };
        let by_name = |name: &str| {
            let alike = Vec::from_iter((0..found.len()).filter(|&at| camera(&found[at]) == camera(name)));
            found.iter().position(|own| own == name).or(alike.first().copied().filter(|_| alike.len() == 1))
        };
        for rule in rules {
            let pair = rule.split_once('=').and_then(|(image, picture)| {
                names.iter().position(|name| *name == image.trim()).zip(by_name(picture.trim()))
            });
            let (image, picture) =
                pair.with_context(|| format!("demos.cameras has `{rule}`. {}", advice()))?;
            chosen[image] = Some(picture);
        }
        let only = (names.len() == 1 && found.len() == 1).then_some(0);
        let each = names.iter().zip(chosen).map(|(name, chosen)| {
            chosen
                .or(by_name(name))
                .or(only)
                .with_context(|| format!("none of its pictures is {name}. {}", advice()))
        });
        each.collect()
    }
}

/// Names the camera of a picture. `obs/front_image`, `observation.images.front` and `front` are the same.
fn camera(name: &str) -> String {
    let name = plain(name).replace(':', "_");
    let last = name.rsplit(['/', '.']).next().unwrap_or_default();
    ["_image", "_rgb", "_img"].iter().find_map(|ending| last.strip_suffix(ending)).unwrap_or(last).to_owned()
}

/// Takes one camera's pictures, row by row.
pub struct Sink<'a> {
    frames: &'a [Frame],
    offset: usize,
    shape: Shape,
    crop: Crop,
    rows: usize,
    latest: Vec<u8>,
}

impl Sink<'_> {
    pub fn push(&mut self, pixels: &[u8], axes: &[usize]) -> Result<()> {
        self.latest = adapt(pixels, axes, self.crop, self.shape)?;
        self.rows += 1;
        self.frames.get(self.rows - 1).map_or(Ok(()), |frame| frame.write(self.offset, &self.latest))
    }

    /// Takes several pictures of floats, which run from 0 to 1 or from 0 to 255.
    pub fn push_floats(&mut self, values: &[f32], axes: &[usize]) -> Result<()> {
        let [low, high] =
            values.iter().fold([0.0_f32; 2], |[low, high], &value| [low.min(value), high.max(value)]);
        ensure!(
            low >= 0.0 && high <= 255.0,
            "its pixels run from {low} to {high}. Save them from 0 to 1, or from 0 to 255"
        );
        let factor = if high <= 1.0 { 255.0 } else { 1.0 };
        values.chunks(axes.iter().product()).try_for_each(|picture| {
            self.push(&Vec::from_iter(picture.iter().map(|value| (value * factor + 0.5) as u8)), axes)
        })
    }
}

impl Intake<'_> {
    /// Takes the pictures of the next frame that is added, which has up to `rows` rows. `read` gets the number of each
    /// of `found` that is wanted.
    pub fn add_pictures(
        &mut self,
        found: &[String],
        rows: usize,
        mut read: impl FnMut(usize, &mut Sink) -> Result<()>,
    ) -> Result<()> {
        self.pictures.extend(found.iter().cloned());
        let Some(wanted) = self.wanted.filter(|_| !found.is_empty() && rows > 0) else { return Ok(()) };
        let (frames, mut offset) = (Vec::from_iter((0..rows).map(|_| wanted.file.new_frame())), 0);
        for (&(_, shape, crop), index) in wanted.images.iter().zip(wanted.find(found, &self.config.cameras)?)
        {
            let crop = if self.are_cropped { Crop::WHOLE } else { crop };
            let mut sink = Sink { frames: &frames, offset, shape, crop, rows: 0, latest: Vec::new() };
            read(index, &mut sink).with_context(|| excerpt(&found[index]))?;
            match frames.get(sink.rows..) {
                Some([]) | None => {}
                // The observation after the last action may have no picture.
                Some([last]) if sink.rows > 0 => last.write(offset, &sink.latest)?,
                Some(_) => bail!(uneven(&found[index], sink.rows as u64, rows)),
            }
            offset += sink.latest.len();
        }
        self.next_frames = frames;
        Ok(())
    }
}

/// Refuses pictures that do not go row by row with the other arrays. Call it before reading them.
pub fn check_rows(name: &str, count: u64, rows: usize) -> Result<()> {
    ensure!(count.abs_diff(rows as u64) <= 1, uneven(name, count, rows));
    Ok(())
}

fn uneven(name: &str, count: u64, rows: usize) -> String {
    format!("{} has {count} pictures for {rows} rows. Save one for each row", excerpt(name))
}
