//! Takes a data set's pictures one at a time, as the images that a task observes.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use zpolicy_files::picture::{Crop, Shape, Span, adapt};
use zpolicy_files::plain;

use super::levels::Levels;
use crate::demos::{Frame, FrameFile, excerpt, listed};

/// Lists the images that a task observes, and keeps their frames.
pub struct Wanted {
    images: Vec<Image>,
    file: Arc<FrameFile>,
}

struct Image {
    name: String,
    shape: Shape,
    crop: Crop,
    /// Its place in a frame.
    bytes: Range<usize>,
    levels: Levels,
}

/// How a format keeps its pictures, where that is not how a task sees them.
#[derive(Clone, Copy, Default)]
pub struct Convention {
    /// The bottom row comes first, as OpenGL draws it.
    pub is_upside_down: bool,
    /// In pictures that are stored as files, blue comes first and red last.
    pub are_files_bgr: bool,
    /// They are a task's own images already, as in our recordings.
    pub are_cropped: bool,
}

impl Wanted {
    /// Each image has a name, a shape, a crop, and the values that its bytes span if they are no colours.
    pub fn new(images: Vec<(String, Shape, Crop, Option<Span>)>) -> Result<Self> {
        let mut end = 0;
        let image = |(name, shape, crop, span): (_, Shape, _, _)| {
            let start = end;
            end += shape.iter().product::<usize>();
            Image { name, shape, crop, bytes: start..end, levels: Levels::new(span) }
        };
        Ok(Self { images: images.into_iter().map(image).collect(), file: FrameFile::new(end)? })
    }

    /// Does what needs all of a data set's pictures. Call it after each data set.
    pub fn settle(&self) -> Result<()> {
        self.images.iter().try_for_each(|Image { name, bytes, levels, .. }| {
            levels.settle(bytes).with_context(|| format!("the pictures for {name}"))
        })
    }

    /// Returns the frames of `rows` rows. `read` gets the number of each of `found` that is wanted.
    pub(super) fn read(
        &self,
        found: &[String],
        rows: usize,
        rules: &[String],
        convention: Convention,
        mut read: impl FnMut(usize, &mut Sink) -> Result<()>,
    ) -> Result<Vec<Frame>> {
        let frames = (0..rows).map(|_| self.file.new_frame()).collect_vec();
        for (image, index) in self.images.iter().zip(self.find(found, rules)?) {
            let name = &found[index];
            let is_depth = [&image.name, name].iter().any(|name| name.to_lowercase().contains("depth"));
            let mut sink = Sink {
                frames: &frames,
                image,
                convention,
                is_depth,
                rows: 0,
                latest: Vec::new(),
                is_guessed: false,
            };
            read(index, &mut sink).with_context(|| excerpt(name))?;
            ensure!(sink.rows > 0 && sink.rows + 1 >= rows, uneven(name, sink.rows as u64, rows));
            // The observation after the last action may have no picture.
            sink.write_latest()?;
        }
        Ok(frames)
    }

    /// Finds each image among the data's pictures: by a rule, by its name, or as the only one.
    fn find(&self, found: &[String], rules: &[String]) -> Result<Vec<usize>> {
        let names = self.images.iter().map(|image| &*image.name).collect_vec();
        let advice = || {
            format!(
                "The task observes {}, and the data has {}. Say which is which, as in demos.cameras={}={}",
                listed(&names),
                listed(found),
                names[0],
                excerpt(&found[0])
            )
        };
        let by_name = |name: &str| find_camera(name, found);
        let only = (names.len() == 1 && found.len() == 1).then_some(0);
        let mut chosen = names.iter().map(|name| by_name(name).or(only)).collect_vec();
        for rule in rules {
            let pair = rule.split_once('=').and_then(|(image, picture)| {
                names.iter().position(|name| *name == image.trim()).zip(by_name(picture.trim()))
            });
            let (image, picture) =
                pair.with_context(|| format!("demos.cameras has `{rule}`. {}", advice()))?;
            chosen[image] = Some(picture);
        }
        names
            .iter()
            .zip(chosen)
            .map(|(name, chosen)| {
                chosen.with_context(|| format!("none of its pictures is {name}. {}", advice()))
            })
            .collect()
    }
}

/// Says that pictures do not go row by row with the other arrays.
pub fn uneven(name: &str, count: u64, rows: usize) -> String {
    format!("{} has {count} pictures for {rows} rows. Save one for each row", excerpt(name))
}

/// Returns the picture of this name, or else the only one of the same camera.
pub fn find_camera(name: &str, pictures: &[String]) -> Option<usize> {
    let alike = pictures.iter().positions(|own| camera(own) == camera(name));
    pictures.iter().position(|own| own == name).or(alike.exactly_one().ok())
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
    image: &'a Image,
    pub convention: Convention,
    is_depth: bool,
    rows: usize,
    latest: Vec<u8>,
    /// Whether the latest picture's scale is a guess, which the rest of the data set may correct.
    is_guessed: bool,
}

impl Sink<'_> {
    /// Takes a picture of bytes, which are the task's own.
    pub fn push(&mut self, pixels: &[u8], axes: &[usize]) -> Result<()> {
        self.take(pixels, axes, false)
    }

    /// Takes a picture of floats. Depth is in metres.
    pub fn push_floats(&mut self, values: &[f32], axes: &[usize]) -> Result<()> {
        let (pixels, is_guessed) = self.image.levels.of_floats(values, self.is_depth)?;
        self.take(&pixels, axes, is_guessed)
    }

    /// Takes a picture of integers that are no bytes. Depth is in millimetres.
    pub fn push_integers(&mut self, values: &[f32], axes: &[usize]) -> Result<()> {
        self.push(&self.image.levels.of_integers(values, self.is_depth)?, axes)
    }

    fn take(&mut self, pixels: &[u8], axes: &[usize], is_guessed: bool) -> Result<()> {
        let shape @ [_, width, channels] = self.image.shape;
        let mut crop = if self.convention.are_cropped { Crop::WHOLE } else { self.image.crop };
        self.latest = if self.convention.is_upside_down {
            crop.down = [1.0 - crop.down[1], 1.0 - crop.down[0]];
            adapt(pixels, axes, crop, shape)?.rchunks(width * channels).flatten().copied().collect()
        } else {
            adapt(pixels, axes, crop, shape)?
        };
        self.is_guessed = is_guessed;
        self.write_latest()
    }

    fn write_latest(&mut self) -> Result<()> {
        self.rows += 1;
        let Some(frame) = self.frames.get(self.rows - 1) else { return Ok(()) };
        if self.is_guessed {
            self.image.levels.remember_guess(frame);
        }
        frame.write(self.image.bytes.start, &self.latest)
    }
}
