//! The strip under a video: which skill runs, how likely the policy is to stop, and the reward.

use super::Frame;
use crate::figure::style::{INK, PALETTE};
use crate::scene::font::{self, DIGIT_HEIGHT};
use crate::scene::{Anchor, Color, Pen, Position, Rect, Scene, Shape, TextStyle, raster};

/// The strip is laid out for this width and scaled to the frame's.
const WIDTH: f32 = 480.0;
const MARGIN: f32 = 10.0;
const TRACK_LEFT: f32 = 62.0;
const TRACK_RIGHT: f32 = WIDTH - 58.0;
const HEADER_HEIGHT: f32 = 26.0;
const TRACK_HEIGHT: f32 = 17.0;
const TRACK_GAP: f32 = 5.0;
const TEXT_SIZE: f32 = 11.5;

const MUTED: Color = Color::hex(0x5f6670);
const TRACK: Color = Color::hex(0xeef0f3);
const SUCCESS: Color = Color::hex(0x007a59);

/// What the policy was doing in one frame.
#[derive(Clone, Copy, Debug, Default)]
pub struct StripStep {
    /// The skill's place in the episode, from 0; `None` for a demonstration.
    pub skill: Option<usize>,
    pub stop_probability: Option<f32>,
    pub reward: Option<f32>,
    pub success: bool,
}

/// Makes each frame taller by a strip that shows the episode up to that frame's step.
///
/// A track that no step fills is left out.
pub fn add_strips(frames: &mut [Frame], steps: &[StripStep], title: &str) {
    for (now, frame) in frames.iter_mut().enumerate() {
        let mut scene = strip(steps, now.min(steps.len().saturating_sub(1)), title);
        let scale = frame.width as f32 / WIDTH;
        // An even number of rows keeps an even frame fit for MP4.
        scene.height = (scene.height * scale / 2.0).ceil() * 2.0 / scale;
        let strip = raster::pixels(&scene, scale);
        frame.height += strip.height;
        frame.pixels.reserve_exact(strip.pixels.len());
        frame.pixels.extend(strip.pixels);
    }
}

/// The most rows that a strip adds to a frame of this width.
pub fn tallest(width: usize) -> usize {
    let full = StripStep { skill: Some(0), stop_probability: Some(0.0), reward: Some(0.0), success: false };
    (strip(&[full], 0, "").height * width as f32 / WIDTH / 2.0).ceil() as usize * 2
}

fn strip(steps: &[StripStep], now: usize, title: &str) -> Scene {
    let mut strip = Strip { steps, now, shapes: Vec::new(), top: HEADER_HEIGHT };
    strip.header(title);
    if steps.iter().any(|step| step.skill.is_some()) {
        strip.skills();
    }
    if steps.iter().any(|step| step.stop_probability.is_some()) {
        strip.signal("stop", |step| step.stop_probability, 1.0, MUTED);
    }
    if steps.iter().any(|step| step.reward.is_some()) {
        strip.signal("reward", |step| step.reward, 0.0, SUCCESS);
    }
    if strip.top == HEADER_HEIGHT {
        let track = strip.track("time", "");
        strip.fill(Rect { right: strip.edge(now + 1), ..track }, PALETTE[0]);
    }
    let playhead = strip.edge(now + 1);
    let ends = vec![(playhead, HEADER_HEIGHT - 2.0), (playhead, strip.top - TRACK_GAP + 2.0)];
    strip.shapes.push(Shape::Line(ends, Pen::solid(INK, 2.0)));
    Scene { width: WIDTH, height: strip.top + 3.0, shapes: strip.shapes }
}

struct Strip<'a> {
    steps: &'a [StripStep],
    now: usize,
    shapes: Vec<Shape>,
    /// Where the next track goes.
    top: f32,
}

impl Strip<'_> {
    /// Where a step begins on the timeline, on a whole pixel for a sharp edge.
    fn edge(&self, step: usize) -> f32 {
        (TRACK_LEFT + (TRACK_RIGHT - TRACK_LEFT) * step as f32 / self.steps.len().max(1) as f32).round()
    }

    fn fill(&mut self, area: Rect, color: Color) {
        self.shapes.push(Shape::Polygon(area.corners(), color));
    }

    fn write(&mut self, text: &str, (x, middle): Position, color: Color, anchor: Anchor) {
        let baseline = (middle + DIGIT_HEIGHT * TEXT_SIZE / 2.0).round();
        self.shapes.push(Shape::text(text, (x, baseline), TextStyle::new(TEXT_SIZE, color, anchor)));
    }

    fn header(&mut self, title: &str) {
        let middle = HEADER_HEIGHT / 2.0;
        let badge = Rect {
            left: WIDTH - MARGIN - 62.0,
            top: middle - 8.0,
            right: WIDTH - MARGIN,
            bottom: middle + 8.0,
        };
        let title = font::shorten(title, TEXT_SIZE, badge.left - 2.0 * MARGIN);
        self.write(&title, (MARGIN, middle), INK, Anchor::Start);
        if self.steps.get(self.now).is_some_and(|step| step.success) {
            self.fill(badge, SUCCESS);
            self.write(
                "success",
                ((badge.left + badge.right) / 2.0, middle - 1.0),
                Color::WHITE,
                Anchor::Middle,
            );
        }
    }

    /// Adds an empty track between its name and its present value.
    fn track(&mut self, name: &str, value: &str) -> Rect {
        let track =
            Rect { left: TRACK_LEFT, top: self.top, right: TRACK_RIGHT, bottom: self.top + TRACK_HEIGHT };
        let middle = self.top + TRACK_HEIGHT / 2.0;
        self.fill(track, TRACK);
        self.write(name, (MARGIN, middle), MUTED, Anchor::Start);
        self.write(value, (WIDTH - MARGIN, middle), INK, Anchor::End);
        self.top = track.bottom + TRACK_GAP;
        track
    }

    fn skills(&mut self) {
        let count = self.steps.iter().filter_map(|step| step.skill).max().map_or(0, |last| last + 1);
        let current = self.steps[self.now].skill.map(|skill| format!("{} / {count}", skill + 1));
        let track = self.track("skill", &current.unwrap_or_default());
        let mut start = 0;
        for segment in self.steps.chunk_by(|a, b| a.skill == b.skill) {
            let area =
                Rect { left: self.edge(start), right: self.edge(start + segment.len()) - 1.0, ..track };
            if let Some(skill) = segment[0].skill {
                let color = PALETTE[skill % 5];
                let begun = start <= self.now;
                self.fill(area, if begun { color } else { color.faded(0.2) });
                let number = (skill + 1).to_string();
                if font::width(&number, TEXT_SIZE) + 2.0 <= area.width() {
                    let centre = ((area.left + area.right) / 2.0, (area.top + area.bottom) / 2.0);
                    self.write(&number, centre, if begun { Color::WHITE } else { MUTED }, Anchor::Middle);
                }
            }
            start += segment.len();
        }
    }

    /// A stepped chart of the values so far, on a scale from zero that reaches at least `ceiling`.
    fn signal(&mut self, name: &str, value: fn(&StripStep) -> Option<f32>, ceiling: f32, color: Color) {
        let finite = |step: &StripStep| value(step).filter(|value| value.is_finite());
        let track = self.track(name, &value(&self.steps[self.now]).map(short_number).unwrap_or_default());
        let low = self.steps.iter().filter_map(finite).fold(0.0, f32::min);
        let high = self.steps.iter().filter_map(finite).fold(ceiling, f32::max);
        let level =
            |value: f32| track.bottom - 1.0 - (TRACK_HEIGHT - 2.0) * (value - low) / (high - low).max(1e-12);

        let past: Vec<_> = self.steps[..=self.now].iter().map(finite).enumerate().collect();
        for piece in past.split(|(_, value)| value.is_none()).filter(|piece| !piece.is_empty()) {
            let outline: Vec<Position> = piece
                .iter()
                .flat_map(|&(step, value)| {
                    [step, step + 1].map(|at| (self.edge(at), level(value.unwrap_or(0.0))))
                })
                .collect();
            let base = [outline[outline.len() - 1].0, outline[0].0].map(|x| (x, level(0.0)));
            self.shapes.push(Shape::Polygon([&outline[..], &base].concat(), color.faded(0.3)));
            self.shapes.push(Shape::Line(outline, Pen::solid(color, 1.2)));
        }
    }
}

fn short_number(value: f32) -> String {
    let text = match value.abs() {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        ..1e5 => format!("{value:.0}"),
        _ => format!("{value:.0e}"),
    };
    text.replace('-', "−")
}
