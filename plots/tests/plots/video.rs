//! GIF and MP4, decoded again.

use std::fs::File;

use openh264::formats::YUVSource;
use tempfile::TempDir;
use zpolicy_plots::{StripStep, add_strips, write_video};

use crate::support::{assert_says, frames};

#[test]
fn an_mp4_decodes_to_its_frames_at_their_pace() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("clip.MP4");
    let frames = frames(10, 64, 47);
    write_video(&path, &frames, 20.0).unwrap();

    let mut file = mp4::read_mp4(File::open(&path).unwrap()).unwrap();
    assert_eq!((file.duration().as_millis(), file.sample_count(1).unwrap()), (500, 10));
    let track = &file.tracks()[&1];
    let mut decoder = openh264::decoder::Decoder::new().unwrap();
    for unit in [track.sequence_parameter_set().unwrap(), track.picture_parameter_set().unwrap()] {
        decoder.decode(&[&[0, 0, 0, 1], unit].concat()).unwrap();
    }
    for (frame, sample) in frames.iter().zip(1..) {
        let bytes = file.read_sample(1, sample).unwrap().unwrap().bytes;
        let picture = decoder.decode(&[&[0, 0, 0, 1], &bytes[4..]].concat()).unwrap().unwrap();
        assert_eq!(picture.dimensions(), (64, 48));
        let mut pixels = vec![0; 3 * 64 * 48];
        picture.write_rgb8(&mut pixels);
        let error: usize = frame.pixels.iter().zip(&pixels).map(|(a, b)| usize::from(a.abs_diff(*b))).sum();
        assert!(error < 4 * frame.pixels.len(), "frame {sample}: {error}");
    }
}

#[test]
fn a_gif_decodes_to_its_frames_at_their_pace() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("clip.gif");
    let frames = frames(6, 64, 48);
    write_video(&path, &frames, 30.0).unwrap();

    let mut options = gif::DecodeOptions::new();
    options.set_color_output(gif::ColorOutput::RGBA);
    let mut decoder = options.read_info(File::open(&path).unwrap()).unwrap();
    let mut screen = vec![0; 3 * 64 * 48];
    let mut hundredths = 0;
    for frame in &frames {
        let patch = decoder.read_next_frame().unwrap().unwrap();
        let [left, top, width] = [patch.left, patch.top, patch.width].map(usize::from);
        for (at, pixel) in patch.buffer.chunks(4).enumerate().filter(|(_, pixel)| pixel[3] > 0) {
            screen[3 * (64 * (top + at / width) + left + at % width)..][..3].copy_from_slice(&pixel[..3]);
        }
        assert!(screen == frame.pixels);
        hundredths += patch.delay;
    }
    assert_eq!(hundredths, 20);
}

#[test]
fn impossible_videos_are_refused() {
    let folder = TempDir::new().unwrap();
    for (name, frames, cause) in [
        ("clip.avi", frames(1, 8, 8), ".gif or .mp4"),
        ("clip.mp4", Vec::new(), "no frames"),
        ("clip.mp4", frames(1, 4000, 2), "3840 by 2160"),
        ("clip.gif", [frames(1, 8, 8), frames(1, 9, 8)].concat(), "frame 1"),
    ] {
        let error = write_video(&folder.path().join(name), &frames, 10.0).unwrap_err();
        assert_says(&format!("{error:#}"), &[name, cause]);
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_strip_goes_under_the_picture_and_follows_the_episode() {
    let bare = [frames(1, 240, 30), frames(1, 240, 30)].concat();
    let mut frames = bare.clone();
    let step = |skill| StripStep { skill: Some(skill), reward: Some(1.0), ..StripStep::default() };
    add_strips(&mut frames, &[step(0), step(1)], "lift", &[]);
    assert!(frames.iter().all(|frame| frame.pixels.starts_with(&bare[0].pixels) && frame.height > 50));
    assert!(frames[0].pixels != frames[1].pixels);
}
