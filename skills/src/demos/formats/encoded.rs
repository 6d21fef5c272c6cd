//! Pictures that are stored as files, such as JPEG and PNG.

use anyhow::{Result, anyhow, bail};
use image::{DynamicImage, ImageError};

use super::file::damaged;
use crate::demos::Sink;

/// What the files of each format begin with.
const READ: [&[u8]; 2] = [b"\xFF\xD8\xFF", b"\x89PNG\r\n\x1A\n"];
const UNREAD: [(&[u8], &str); 5] = [
    (b"\0\0\0\x0CJXL ", "JPEG XL"),
    (b"\0\0\0\x0CjP  ", "JPEG 2000"),
    (b"II*\0", "TIFF"),
    (b"MM\0*", "TIFF"),
    (b"RIFF", "WebP"),
];

fn unread_format(file: &[u8]) -> Option<&'static str> {
    UNREAD.iter().find(|(start, _)| file.starts_with(start)).map(|(_, name)| *name)
}

pub fn is_picture(file: &[u8]) -> bool {
    READ.iter().any(|start| file.starts_with(start)) || unread_format(file).is_some()
}

/// Decodes a file. Any bytes after its end are padding.
pub fn push(file: &[u8], sink: &mut Sink) -> Result<()> {
    if let Some(format) = unread_format(file) {
        bail!("it is {format}, which cannot be read. Save the pictures as JPEG, PNG or plain arrays");
    }
    let picture = image::load_from_memory(file).map_err(|error| match error {
        ImageError::Unsupported(_) => {
            anyhow!("it is neither JPEG nor PNG. Save each picture as one of those")
        }
        error => damaged(error),
    })?;
    if sink.convention.are_files_bgr && picture.color().has_color() {
        let mut colours = picture.into_rgb8();
        colours.chunks_exact_mut(3).for_each(<[u8]>::reverse);
        return push_decoded(colours.into(), sink);
    }
    push_decoded(picture, sink)
}

pub fn push_decoded(picture: DynamicImage, sink: &mut Sink) -> Result<()> {
    let [height, width] = [picture.height(), picture.width()].map(|size| size as usize);
    match picture {
        DynamicImage::ImageLuma16(levels) => sink
            .push_integers(&Vec::from_iter(levels.iter().map(|&level| f32::from(level))), &[height, width]),
        _ if !picture.color().has_color() => sink.push(&picture.into_luma8(), &[height, width]),
        _ if picture.color().has_alpha() => sink.push(&picture.into_rgba8(), &[height, width, 4]),
        _ => sink.push(&picture.into_rgb8(), &[height, width, 3]),
    }
}
