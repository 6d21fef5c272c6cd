//! H.264 in MP4, which browsers, slide programs and conference sites play.

use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use mp4::{AvcConfig, Mp4Config, Mp4Sample, Mp4Writer, TrackConfig};
use openh264::OpenH264API;
use openh264::encoder::{
    Encoder, EncoderConfig, FrameRate, FrameType, IntraFramePeriod, MatrixCoefficients, QpRange,
    RateControlMode, VuiConfig,
};
use openh264::formats::{RgbSliceU8, YUVBuffer};

use super::frames::check_frames;
use crate::render::Frame;

const TICKS_PER_SECOND: u32 = 90_000;
/// The sizes that OpenH264 takes.
const LEAST_SIDE: usize = 16;
const LONG_SIDE: usize = 3840;
const SHORT_SIDE: usize = 2160;
/// This is fine enough for the strip's small type.
const QUANTISER: u8 = 20;

const SEQUENCE_PARAMETERS: u8 = 7;
const PICTURE_PARAMETERS: u8 = 8;

pub fn check_size(width: usize, height: usize) -> Result<()> {
    ensure!(
        width.max(height) <= LONG_SIDE && width.min(height) <= SHORT_SIDE,
        "an MP4 is at most {LONG_SIDE} by {SHORT_SIDE} pixels, not {width} by {height}; choose a smaller size"
    );
    Ok(())
}

pub fn encode_mp4(frames: &[Frame], frames_per_second: f64) -> Result<Vec<u8>> {
    let (width, height) = check_frames(frames, frames_per_second)?;
    check_size(width, height)?;
    let [width, height] = [width, height].map(|side| side.next_multiple_of(2).max(LEAST_SIDE));
    let mut encoder = Encoder::with_api_config(OpenH264API::from_source(), settings(frames_per_second))?;
    let mut track = AvcConfig { width: width as u16, height: height as u16, ..AvcConfig::default() };
    let clock =
        |frame: usize| (frame as f64 * f64::from(TICKS_PER_SECOND) / frames_per_second).round() as u64;

    let mut samples = Vec::new();
    for (index, frame) in frames.iter().enumerate() {
        let pixels = padded(frame, width, height);
        let coded =
            encoder.encode(&YUVBuffer::from_rgb8_source(RgbSliceU8::new(&pixels, (width, height))))?;
        let mut bytes = Vec::new();
        for layer in (0..coded.num_layers()).filter_map(|layer| coded.layer(layer)) {
            for unit in (0..layer.nal_count()).filter_map(|unit| layer.nal_unit(unit)) {
                // A raw stream begins each unit with zeros and a one; MP4 gives its length instead.
                let start =
                    unit.iter().position(|&byte| byte == 1).context("the encoder gave an empty unit")?;
                let unit = &unit[start + 1..];
                match unit[0] & 0x1f {
                    SEQUENCE_PARAMETERS => track.seq_param_set = unit.to_vec(),
                    PICTURE_PARAMETERS => track.pic_param_set = unit.to_vec(),
                    _ => bytes.extend((unit.len() as u32).to_be_bytes().iter().chain(unit)),
                }
            }
        }
        samples.push(Mp4Sample {
            start_time: clock(index),
            duration: (clock(index + 1) - clock(index)) as u32,
            rendering_offset: 0,
            is_sync: coded.frame_type() == FrameType::IDR,
            bytes: bytes.into(),
        });
    }
    container(track, &samples)
}

fn settings(frames_per_second: f64) -> EncoderConfig {
    EncoderConfig::new()
        // The modes that aim at a bit rate print a warning unless they may drop frames.
        .rate_control_mode(RateControlMode::Bufferbased)
        .qp(QpRange::new(QUANTISER, QUANTISER))
        .skip_frames(false)
        .adaptive_quantization(false)
        .background_detection(false)
        .max_frame_rate(FrameRate::from_hz(frames_per_second.clamp(1.0, 60.0) as f32))
        .intra_frame_period(IntraFramePeriod::from_num_frames(60))
        .num_threads(1)
        // The matrix that the conversion from RGB uses.
        .vui(VuiConfig::bt709().matrix_coefficients(MatrixCoefficients::Smpte170M))
}

/// Repeats the last column and row to fill `width` by `height`.
fn padded(frame: &Frame, width: usize, height: usize) -> Vec<u8> {
    let mut pixels = Vec::with_capacity(3 * width * height);
    for row in 0..height {
        let row = &frame.pixels[3 * frame.width * row.min(frame.height - 1)..][..3 * frame.width];
        pixels.extend(row);
        pixels.extend(row[row.len() - 3..].repeat(width - frame.width));
    }
    pixels
}

fn container(track: AvcConfig, samples: &[Mp4Sample]) -> Result<Vec<u8>> {
    let config = Mp4Config {
        major_brand: (*b"isom").into(),
        minor_version: 512,
        compatible_brands: [b"isom", b"iso2", b"avc1", b"mp41"].map(|brand| (*brand).into()).to_vec(),
        timescale: TICKS_PER_SECOND,
    };
    let mut writer = Mp4Writer::write_start(Cursor::new(Vec::new()), &config)?;
    writer.add_track(&TrackConfig { timescale: TICKS_PER_SECOND, ..track.into() })?;
    samples.iter().try_for_each(|sample| writer.write_sample(1, sample))?;
    writer.write_end()?;
    Ok(writer.into_writer().into_inner())
}
