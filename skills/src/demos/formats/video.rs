//! The frames of an MP4 video. LeRobot's are AV1, H.264 or H.265, which ffmpeg decodes.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};
use image::DynamicImage;
use image::codecs::pnm::PnmDecoder;

use super::file::damaged;

/// Seconds by which a time may miss its frame, as 32-bit stamps and rounded ones do.
const SLACK: f64 = 1e-3;
/// A packet with this flag is outside the part that the video shows.
const DISCARDED: u32 = 4;

pub struct Video {
    pub path: PathBuf,
    /// Each frame's seconds from the first, in order.
    times: Vec<f64>,
    /// The first frame's seconds from the start of the file, which may have sound before it.
    origin: f64,
}

impl Video {
    /// Lists the frames without decoding them.
    pub fn open(path: &Path) -> Result<Self> {
        ensure!(
            path.is_file(),
            "it is missing. Download the data set's videos too, or go without pictures by skills.encoder=none"
        );
        zpolicy_files::check_not_pointer(path)?;
        let mut listing = String::new();
        let said = ffmpeg(path, 0.0, "-c copy -f framecrc", |output| {
            Ok(output.read_to_string(&mut listing).map(drop)?)
        })?;
        let times = frame_times(&listing).unwrap_or_default();
        let &origin = times.first().ok_or_else(|| damaged(format!("it has no frames. {said}")))?;
        Ok(Self { path: path.to_owned(), times: times.iter().map(|time| time - origin).collect(), origin })
    }

    /// Returns the frame of each row of an episode. The episode fills `seconds` of the video, and its
    /// `stamps` count from their start.
    pub fn frames_of(&self, seconds: Range<f64>, stamps: &[f64]) -> Result<Vec<usize>> {
        let [first, end] =
            [seconds.start, seconds.end].map(|edge| self.times.partition_point(|time| *time < edge - SLACK));
        ensure!(first < end, damaged(format!("it has no frame from {} s on", seconds.start)));
        let own = &self.times[first..end];
        let nearest = |stamp: &f64| {
            let time = seconds.start + stamp;
            let after = own.partition_point(|own| *own < time).min(own.len() - 1);
            let before = after.saturating_sub(1);
            let frame = if time - own[before] <= own[after] - time { before } else { after };
            (first + frame, (own[frame] - time).abs())
        };
        let (frames, misses): (Vec<_>, Vec<_>) = stamps.iter().map(nearest).unzip();
        // A recorder that saved a frame with each row may have stamped them by a clock that drifts from the
        // video's. It may also have saved one after the last action.
        let is_exact = misses.iter().all(|&miss| miss <= SLACK);
        if own.len() == stamps.len() || own.len() == stamps.len() + 1 && !is_exact {
            return Ok((first..first + stamps.len()).collect());
        }
        let longest_step = own.windows(2).map(|pair| pair[1] - pair[0]).fold(0.0, f64::max);
        if let Some(row) = misses.iter().position(|&miss| miss.is_nan() || miss > longest_step + SLACK) {
            bail!(
                "row {} of {} is stamped {:.3} s, but the episode's {} frames run from {:.3} s to {:.3} s. Give a \
                 video that covers the timestamps, or one with a frame for each row",
                row + 1,
                stamps.len(),
                stamps[row],
                own.len(),
                own[0] - seconds.start,
                own[own.len() - 1] - seconds.start
            );
        }
        ensure!(frames.is_sorted(), "the episode's timestamps run back. Sort its rows");
        Ok(frames)
    }

    /// Passes on these frames, which must be in order. Depth comes as its first plane, stretched to 16 bits.
    pub fn decode(
        &self,
        frames: &[usize],
        is_depth: bool,
        mut take: impl FnMut(DynamicImage) -> Result<()>,
    ) -> Result<()> {
        let (Some(&first), Some(&last)) = (frames.first(), frames.last()) else { return Ok(()) };
        // Frames are stamped anew a second apart, so that ffmpeg neither repeats nor drops one.
        let form = match is_depth {
            true => "-vf settb=1,setpts=N,extractplanes=y -pix_fmt gray16be -c:v pgm",
            false => "-vf settb=1,setpts=N -pix_fmt rgb24 -c:v ppm",
        };
        let words = format!("{form} -r 1 -frames:v {} -f image2pipe", last - first + 1);
        let mut due = frames.iter().peekable();
        let start = self.origin + self.times[first] - SLACK;
        let said = ffmpeg(&self.path, start, &words, |output| {
            let mut frame = first;
            while !output.fill_buf()?.is_empty() {
                let picture = DynamicImage::from_decoder(PnmDecoder::new(&mut *output)?)?;
                while due.next_if_eq(&&frame).is_some() {
                    take(picture.clone())?;
                }
                frame += 1;
            }
            Ok(())
        })?;
        let given = frames.len() - due.count();
        ensure!(
            given == frames.len(),
            damaged(format!("it gives {given} of an episode's {} frames. {said}", frames.len()))
        );
        Ok(())
    }
}

/// Reads ffmpeg's `framecrc`: a line `#tb 0: 1/10240` with the unit of time, and then for each packet its stream,
/// decoding time, showing time, duration, size, checksum and any flags.
fn frame_times(listing: &str) -> Option<Vec<f64>> {
    let (above, below) = listing.lines().find_map(|line| line.strip_prefix("#tb 0: "))?.split_once('/')?;
    let unit = above.parse::<f64>().ok()? / below.parse::<f64>().ok()?;
    let mut times = Vec::new();
    for line in listing.lines().filter(|line| !line.starts_with('#')) {
        let mut cells = line.split(',').map(str::trim);
        let flags = cells.clone().find_map(|cell| u32::from_str_radix(cell.strip_prefix("F=0x")?, 16).ok());
        if flags.unwrap_or(0) & DISCARDED == 0 {
            times.push(cells.nth(2)?.parse::<f64>().ok()? * unit);
        }
    }
    times.sort_by(f64::total_cmp);
    Some(times)
}

/// Runs ffmpeg on a video from `start` seconds on, with `words` about its output. Returns what it complained of.
fn ffmpeg(
    video: &Path,
    start: f64,
    words: &str,
    read: impl FnOnce(&mut BufReader<ChildStdout>) -> Result<()>,
) -> Result<String> {
    let complaints = tempfile::tempfile()?;
    let mut command = Command::new("ffmpeg");
    command.args(["-v", "error"]);
    if start > 0.0 {
        command.args(["-ss", &format!("{start:.6}")]);
    }
    // With its format fixed, a file cannot lead ffmpeg to others.
    command.args(["-f", "mp4", "-i"]).arg(std::path::absolute(video)?);
    command.args(["-map", "0:v:0"]).args(words.split(' ')).arg("-");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(complaints.try_clone()?);
    let mut child = command.spawn().map_err(|error| {
        anyhow!("videos are decoded by ffmpeg, which cannot be started ({error}). Install it")
    })?;
    let outcome = read(&mut BufReader::new(child.stdout.take().context("ffmpeg has no output")?));
    child.wait()?;
    outcome?;
    let mut said = [0; 300];
    let count = complaints.read_at(&mut said, 0)?;
    Ok(String::from_utf8_lossy(&said[..count]).trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_takes_the_frame_at_its_stamp_unless_each_row_has_one() {
        let frames_of = |count: usize, fps: f64, seconds: Range<f64>, stamps: &[f64]| {
            let times = (0..count).map(|frame| frame as f64 / fps).collect();
            Video { path: PathBuf::new(), times, origin: 0.0 }.frames_of(seconds, stamps)
        };
        let whole = 0.0..f64::INFINITY;
        assert_eq!(frames_of(10, 10.0, whole.clone(), &[0.7, 0.8, 0.9]).unwrap(), [7, 8, 9]);
        assert_eq!(frames_of(4, 10.0, whole.clone(), &[0.1, 0.2, 0.3]).unwrap(), [1, 2, 3]);
        assert_eq!(frames_of(9, 30.0, whole.clone(), &[0.0, 0.1, 0.21]).unwrap(), [0, 3, 6]);
        assert_eq!(frames_of(2, 5.0, whole.clone(), &[0.0, 0.05, 0.15, 0.3]).unwrap(), [0, 0, 1, 1]);
        for count in [3, 4] {
            assert_eq!(frames_of(count, 10.0, whole.clone(), &[0.0, 0.17, 0.34]).unwrap(), [0, 1, 2]);
        }
        assert_eq!(frames_of(20, 10.0, 0.5..0.8, &[0.0, 0.17, 0.34]).unwrap(), [5, 6, 7]);
        assert_eq!(frames_of(20, 10.0, 0.5..1.5, &[0.2, 0.4]).unwrap(), [7, 9]);
        let error = frames_of(10, 10.0, whole, &[0.8, 1.0, 1.2]).unwrap_err().to_string();
        assert!(error.starts_with("row 3 of 3 is stamped 1.200 s"), "{error}");
    }
}
