//! Takes a data set's pictures one at a time, as the images that a task observes.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use zpolicy_files::picture::{Crop, Shape, Span, adapt};
use zpolicy_files::plain;

use super::Intake;
use super::levels::Levels;
use crate::demos::choose::{excerpt, listed};
use crate::demos::{Frame, FrameFile};

/// Lists the images that a task observes, and keeps their frames.
pub struct Wanted {
    images: Vec<Image>,
    file: Arc<FrameFile>,
}

struct Image {
    name: String,
    shape: Shape,
    crop: Crop,
    levels: Levels,
}

/// How a format keeps its pictures, where that is not how a task sees them.
#[derive(Clone, Copy, Default)]
pub struct Convention {
    /// The bottom row comes first, as OpenGL draws it.
    pub is_upside_down: bool,
    /// In pictures that are stored as files, blue comes first and red last.
    pub are_files_bgr: bool,
}

impl Wanted {
    /// Each image has a name, a shape, a crop, and the values that its bytes span if they are no colours.
    pub fn new(images: Vec<(String, Shape, Crop, Option<Span>)>) -> Result<Self> {
        let image = |(name, shape, crop, span)| Image { name, shape, crop, levels: Levels::new(span) };
        let images = Vec::from_iter(images.into_iter().map(image));
        let file = FrameFile::new(images.iter().map(Image::bytes).sum())?;
        Ok(Self { images, file })
    }

    /// Does what needs all of a data set's pictures. Call it after each data set.
    pub fn settle(&self) -> Result<()> {
        let mut offset = 0;
        for image in &self.images {
            let bytes = offset..offset + image.bytes();
            image.levels.settle(bytes).with_context(|| format!("the pictures for {}", image.name))?;
            offset += image.bytes();
        }
        Ok(())
    }

    /// Finds each image among the data's pictures: by a rule, by its name, or as the only one.
    fn find(&self, found: &[String], rules: &[String]) -> Result<Vec<usize>> {
        let names = Vec::from_iter(self.images.iter().map(|image| &*image.name));
        let mut chosen = vec![None; self.images.len()];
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

impl Image {
    fn bytes(&self) -> usize {
        self.shape.iter().product()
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
    image: &'a Image,
    crop: Crop,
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
        self.latest = if self.convention.is_upside_down {
            let [top, bottom] = self.crop.down;
            let crop = Crop { down: [1.0 - bottom, 1.0 - top], ..self.crop };
            adapt(pixels, axes, crop, shape)?.rchunks(width * channels).flatten().copied().collect()
        } else {
            adapt(pixels, axes, self.crop, shape)?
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
        frame.write(self.offset, &self.latest)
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
        let frames = Vec::from_iter((0..rows).map(|_| wanted.file.new_frame()));
        let mut offset = 0;
        for (image, index) in wanted.images.iter().zip(wanted.find(found, &self.config.cameras)?) {
            let names_depth = |name: &String| name.to_lowercase().contains("depth");
            let mut sink = Sink {
                frames: &frames,
                offset,
                image,
                crop: if self.are_cropped { Crop::WHOLE } else { image.crop },
                convention: self.convention,
                is_depth: names_depth(&image.name) || names_depth(&found[index]),
                rows: 0,
                latest: Vec::new(),
                is_guessed: false,
            };
            read(index, &mut sink).with_context(|| excerpt(&found[index]))?;
            match frames.get(sink.rows..) {
                Some([]) | None => {}
                // The observation after the last action may have no picture.
                Some([_]) if sink.rows > 0 => sink.write_latest()?,
                Some(_) => bail!(uneven(&found[index], sink.rows as u64, rows)),
            }
            offset += image.bytes();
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
