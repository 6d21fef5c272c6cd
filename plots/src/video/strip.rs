//! The strip under a video: which skill runs, how likely the policy is to stop, and the reward.

use itertools::Itertools;
use plotters::style::text_anchor::HPos;
use plotters::style::{Color, RGBAColor};
use rayon::prelude::*;

use crate::render::style::{LineStyle, PALETTE, TEXT_COLOR, hex};
use crate::render::{Canvas, Frame, Image, Position, Rect, font, pixel};

/// The strip is laid out for this width and scaled to the frame's.
const WIDTH: f32 = 480.0;
const MARGIN: f32 = 10.0;
const TRACK_LEFT: f32 = 62.0;
const TRACK_RIGHT: f32 = WIDTH - 58.0;
const HEADER_HEIGHT: f32 = 26.0;
/// A title takes up to this many lines, each of this height.
const TITLE_LINES: usize = 3;
const LINE_HEIGHT: f32 = 14.0;
const TRACK_HEIGHT: f32 = 17.0;
const TRACK_GAP: f32 = 5.0;
const TEXT_SIZE: f32 = 11.5;

const MUTED: RGBAColor = hex(0x5f6670);
const TRACK: RGBAColor = hex(0xeef0f3);
const SUCCESS: RGBAColor = hex(0x007a59);

/// What the policy was doing in one frame.
#[derive(Clone, Copy, Default)]
pub struct StripStep {
    /// The skill's place in the episode, from 0; `None` for a demonstration.
    pub skill: Option<usize>,
    pub stop_probability: Option<f32>,
    pub reward: Option<f32>,
    pub success: bool,
}

/// Makes each frame taller by a strip that shows the episode up to that frame's step.
///
/// A track that no step fills is left out. `plans` has the plan that each skill began, or nothing.
pub fn add_strips(frames: &mut [Frame], steps: &[StripStep], title: &str, plans: &[String]) {
    frames.par_iter_mut().enumerate().for_each(|(now, frame)| {
        let scale = frame.width as f32 / WIDTH;
        let strip = strip(steps, now.min(steps.len().saturating_sub(1)), title, plans, scale);
        let strip = strip.pixels(scale).expect("a strip is valid SVG, and no wider than its frame");
        frame.height += strip.height;
        frame.pixels.reserve_exact(strip.pixels.len());
        frame.pixels.extend(strip.pixels);
    });
}

/// The most rows that a strip adds to a frame of this width.
pub fn tallest(width: usize) -> usize {
    let bottom = HEADER_HEIGHT + LINE_HEIGHT * (TITLE_LINES - 1) as f32 + 4.0 * (TRACK_HEIGHT + TRACK_GAP);
    rows(bottom, width as f32 / WIDTH) as usize
}

/// The rows of a strip whose tracks end at `bottom`. An even number keeps an even frame fit for MP4.
fn rows(bottom: f32, scale: f32) -> f32 {
    ((bottom + 3.0) * scale / 2.0).ceil() * 2.0
}

fn strip(steps: &[StripStep], now: usize, title: &str, plans: &[String], scale: f32) -> Image {
    let mut strip = Strip { steps, now, canvas: Canvas::default(), top: HEADER_HEIGHT };
    strip.header(title);
    strip.plan(plans);
    let first_track = strip.top;
    strip.skills();
    strip.signal("stop", |step| step.stop_probability, 1.0, MUTED);
    strip.signal("reward", |step| step.reward, 0.0, SUCCESS);
    if strip.top == first_track {
        let track = strip.track("time", "");
        strip.canvas.fill(Rect { right: strip.edge(now + 1), ..track }, PALETTE[0]);
    }
    let playhead = strip.edge(now + 1);
    let ends = [(playhead, first_track - 2.0), (playhead, strip.top - TRACK_GAP + 2.0)];
    strip.canvas.line(&ends, LineStyle::solid(TEXT_COLOR, 2.0));
    strip.canvas.finish(WIDTH, rows(strip.top, scale) / scale)
}

struct Strip<'a> {
    steps: &'a [StripStep],
    now: usize,
    canvas: Canvas,
    /// Where the next track goes.
    top: f32,
}

impl Strip<'_> {
    /// Where a step begins on the timeline, on a whole pixel for a sharp edge.
    fn edge(&self, step: usize) -> f32 {
        (TRACK_LEFT + (TRACK_RIGHT - TRACK_LEFT) * step as f32 / self.steps.len().max(1) as f32).round()
    }

    fn write(&mut self, text: &str, at: Position, color: RGBAColor, anchor: HPos) {
        // A baseline on a whole pixel keeps small type sharp.
        let drop = font::DIGIT_HEIGHT * TEXT_SIZE / 2.0;
        self.canvas.text(text, (at.0, (at.1 + drop).round() - drop), &font::style(TEXT_SIZE, color), anchor);
    }

    fn header(&mut self, title: &str) {
        let middle = HEADER_HEIGHT / 2.0;
        let badge = Rect {
            left: WIDTH - MARGIN - 62.0,
            top: middle - 8.0,
            right: WIDTH - MARGIN,
            bottom: middle + 8.0,
        };
        let room = badge.left - 2.0 * MARGIN;
        let mut lines = font::wrap(title, TEXT_SIZE, room);
        if lines.len() > TITLE_LINES {
            let rest = lines.split_off(TITLE_LINES - 1).join(" ");
            lines.push(font::shorten(&rest, TEXT_SIZE, room));
        }
        for (index, line) in lines.iter().enumerate() {
            self.write(line, (MARGIN, middle + LINE_HEIGHT * index as f32), TEXT_COLOR, HPos::Left);
            self.top = HEADER_HEIGHT + LINE_HEIGHT * index as f32;
        }
        if self.steps.get(self.now).is_some_and(|step| step.success) {
            self.canvas.fill(badge, SUCCESS);
            self.write("success", (badge.centre().0, middle - 1.0), hex(0xffffff), HPos::Center);
        }
    }

    /// Adds an empty track between its name and its present value.
    fn track(&mut self, name: &str, value: &str) -> Rect {
        let track =
            Rect { left: TRACK_LEFT, top: self.top, right: TRACK_RIGHT, bottom: self.top + TRACK_HEIGHT };
        let middle = self.top + TRACK_HEIGHT / 2.0;
        self.canvas.fill(track, TRACK);
        self.write(name, (MARGIN, middle), MUTED, HPos::Left);
        self.write(value, (WIDTH - MARGIN, middle), TEXT_COLOR, HPos::Right);
        self.top = track.bottom + TRACK_GAP;
        track
    }

    fn plan(&mut self, plans: &[String]) {
        if plans.is_empty() {
            return;
        }
        let middle = self.top + TRACK_HEIGHT / 2.0;
        self.write("plan", (MARGIN, middle), MUTED, HPos::Left);
        if let Some(plan) = self.steps.get(self.now).and_then(|step| plans.get(step.skill?)) {
            let text = font::shorten(plan, TEXT_SIZE, WIDTH - MARGIN - TRACK_LEFT);
            self.write(&text, (TRACK_LEFT, middle), TEXT_COLOR, HPos::Left);
        }
        self.top += TRACK_HEIGHT + TRACK_GAP;
    }

    fn skills(&mut self) {
        let Some(last) = self.steps.iter().filter_map(|step| step.skill).max() else { return };
        let current = self.steps[self.now].skill.map(|skill| format!("{} / {}", skill + 1, last + 1));
        let track = self.track("skill", &current.unwrap_or_default());
        let mut start = 0;
        for segment in self.steps.chunk_by(|a, b| a.skill == b.skill) {
            let area =
                Rect { left: self.edge(start), right: self.edge(start + segment.len()) - 1.0, ..track };
            if let Some(skill) = segment[0].skill {
                let color = PALETTE[skill % 5];
                let begun = start <= self.now;
                self.canvas.fill(area, if begun { color } else { color.mix(0.2) });
                let number = (skill + 1).to_string();
                if font::width(&number, TEXT_SIZE) + 2.0 <= area.width() {
                    self.write(
                        &number,
                        area.centre(),
                        if begun { hex(0xffffff) } else { MUTED },
                        HPos::Center,
                    );
                }
            }
            start += segment.len();
        }
    }

    /// A stepped chart of the values so far, on a scale from zero that reaches at least `ceiling`.
    fn signal(&mut self, name: &str, value: fn(&StripStep) -> Option<f32>, ceiling: f32, color: RGBAColor) {
        if self.steps.iter().all(|step| value(step).is_none()) {
            return;
        }
        let finite = |step: &StripStep| value(step).filter(|value| value.is_finite());
        let track = self.track(name, &value(&self.steps[self.now]).map(short_number).unwrap_or_default());
        let low = self.steps.iter().filter_map(finite).fold(0.0, f32::min);
        let high = self.steps.iter().filter_map(finite).fold(ceiling, f32::max);
        let level =
            |value: f32| track.bottom - 1.0 - (TRACK_HEIGHT - 2.0) * (value - low) / (high - low).max(1e-12);

        let past = self.steps[..=self.now].iter().map(finite).enumerate();
        let corners = past.map(|(step, value)| {
            Some([(self.edge(step), level(value?)), (self.edge(step + 1), level(value?))])
        });
        for piece in corners.collect_vec().split(Option::is_none) {
            let outline = piece.iter().flatten().flatten().copied().collect_vec();
            let [first, .., last] = outline[..] else { continue };
            let base = [last, first].map(|(x, _)| (x, level(0.0)));
            self.canvas.polygon(outline.iter().copied().chain(base).map(pixel).collect(), color.mix(0.3));
            self.canvas.line(&outline, LineStyle::solid(color, 1.2));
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
