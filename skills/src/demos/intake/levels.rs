//! Turns pixels of other types into an image's bytes, on one scale for a whole data set.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail, ensure};
use zpolicy_files::picture::Span;

use crate::demos::Frame;

/// Colours of up to this much may run from 0 to 1, since resizing overshoots.
const MAX_SHARE: f32 = 1.5;
/// Pictures that are centred on 0 go below this.
const MIN_COLOUR: f32 = -0.2;
/// A span of depth that ends beyond this is not in metres.
const MAX_METRES: f32 = 255.0;

pub struct Levels {
    span: Option<Span>,
    evidence: Mutex<Evidence>,
}

/// What a data set's pictures have shown so far.
#[derive(Default)]
struct Evidence {
    /// The frames whose floats were taken to run from 0 to 1.
    guesses: Vec<Frame>,
    /// Whether some picture's floats run to 255.
    runs_to_255: bool,
    /// The least depth that was measured, in the span's unit.
    nearest: Option<f32>,
}

impl Levels {
    /// `span` is what the task's bytes stand for, unless they are colours.
    pub fn new(span: Option<Span>) -> Self {
        Self { span, evidence: Mutex::default() }
    }

    fn evidence(&self) -> MutexGuard<'_, Evidence> {
        self.evidence.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The task's span, unless it is one of the two that colours have. Data may have the other.
    fn own_span(&self, is_depth: bool) -> Option<Span> {
        self.span.filter(|span| is_depth || span.low != 0.0 || span.high != 1.0 && span.high != 255.0)
    }

    /// Also returns whether the scale is a guess. A dark picture alone cannot tell 0 to 1 from 0 to 255.
    pub fn of_floats(&self, values: &[f32], is_depth: bool) -> Result<(Vec<u8>, bool)> {
        if let Some(span) = self.own_span(is_depth) {
            return Ok((self.within(span, values, is_depth), false));
        }
        let is_share = check_colours(values)? <= MAX_SHARE;
        if !is_share {
            ensure!(
                !is_depth || values.iter().all(|value| value.fract() == 0.0),
                "it is depth in metres, and the task's picture is bytes of an unknown scale. Save the task's own \
                 bytes, or let it observe depth as a bounded Box of floats"
            );
            self.evidence().runs_to_255 = true;
        }
        let span = Span::new(0.0, if is_share { 1.0 } else { 255.0 });
        Ok((values.iter().map(|&value| span.byte(value)).collect(), is_share))
    }

    pub fn of_integers(&self, values: &[f32], is_depth: bool) -> Result<Vec<u8>> {
        match self.own_span(is_depth) {
            Some(span) if is_depth && span.high <= MAX_METRES => {
                Ok(self.within(span, &Vec::from_iter(values.iter().map(|value| value / 1000.0)), true))
            }
            Some(span) => Ok(self.within(span, values, is_depth)),
            None => check_colours(values).map(|_| values.iter().map(|&value| value as u8).collect()),
        }
    }

    fn within(&self, span: Span, values: &[f32], is_depth: bool) -> Vec<u8> {
        if is_depth {
            let measured = values.iter().copied().filter(|depth| depth.is_finite() && *depth > 0.0);
            let mut evidence = self.evidence();
            evidence.nearest = measured.chain(evidence.nearest).reduce(f32::min);
        }
        // A sensor gives 0 or NaN where it sees nothing, and a task's camera then gives its far end.
        let is_unseen = |value: f32| value.is_nan() || value == 0.0 && span.is_drawn_depth;
        values.iter().map(|&value| if is_unseen(value) { 255 } else { span.byte(value) }).collect()
    }

    pub fn remember_guess(&self, frame: &Frame) {
        self.evidence().guesses.push(frame.clone());
    }

    /// Corrects the guesses that the whole data set has shown to be wrong. The image is these `bytes` of a frame.
    pub fn settle(&self, bytes: &Range<usize>) -> Result<()> {
        let Evidence { guesses, runs_to_255, nearest } = std::mem::take(&mut *self.evidence());
        if let (Some(nearest), Some(span)) = (nearest, self.span) {
            ensure!(
                nearest <= span.high,
                "the nearest depth in them is {nearest}, and the task sees no further than {}. Save depth as \
                 floats in metres, or as integers in millimetres",
                span.high
            );
        }
        for frame in guesses.iter().filter(|_| runs_to_255) {
            let dark = Vec::from_iter(frame.read()?[bytes.clone()].iter().map(|&byte| u8::from(byte >= 128)));
            frame.write(bytes.start, &dark)?;
        }
        Ok(())
    }
}

/// Returns the highest value.
fn check_colours(values: &[f32]) -> Result<f32> {
    let allowed = MIN_COLOUR..=255.0 + MAX_SHARE;
    if let Some(value) = values.iter().find(|value| !allowed.contains(value)) {
        bail!("it has a pixel of {value}. Save colours from 0 to 1, or from 0 to 255");
    }
    Ok(values.iter().copied().fold(0.0, f32::max))
}
