//! Tells when an observation is no ground to move on.

use anyhow::{Result, ensure};
use itertools::{Itertools, izip};

use super::Envelope;

/// A measurement is unfamiliar this share of a range beyond the demonstrations'.
const FAR: f32 = 0.5;
/// A camera is frozen if its picture stays while a measurement moves by this share of its range.
pub const MOVED_SHARE: f32 = 0.1;
/// A picture is blank if no channel spans more than this many of its 255 levels.
pub const BLANK_LEVELS: u8 = 8;

/// One camera's picture, as [height × width × channels] bytes.
pub struct Picture<'a> {
    pub name: &'a str,
    pub channels: usize,
    pub pixels: &'a [u8],
}

#[derive(Clone, Default)]
pub struct Watch {
    /// Each camera's latest picture, and what was measured when that first came.
    pictures: Vec<(Vec<u8>, Vec<f32>)>,
    measured: Vec<f32>,
}

impl Envelope {
    /// Returns the span that each measurement is judged by. One that hardly moved is given the median's.
    pub fn spans(&self) -> Vec<f32> {
        let spans = self.observations.iter().map(|[low, high]| high - low);
        let median = spans.clone().sorted_by(f32::total_cmp).nth(spans.len() / 2).unwrap_or_default();
        spans.map(|span| span.max(median)).collect()
    }

    /// Returns the range in which each measurement is familiar.
    pub fn familiar(&self) -> Vec<[f32; 2]> {
        let widen = |([low, high], span): (&[f32; 2], f32)| [low - FAR * span, high + FAR * span];
        self.observations.iter().zip(self.spans()).map(widen).collect()
    }

    /// `names` are those of the measurements.
    pub fn check_familiar(&self, names: &[String], measured: &[f32]) -> Result<()> {
        for (name, value, [low, high], familiar) in
            izip!(names, measured, &self.observations, self.familiar())
        {
            ensure!(
                (familiar[0]..=familiar[1]).contains(value),
                "{name} is {value}, far outside the demonstrations' {low} to {high}. Check its order and its unit, or move the arm back"
            );
        }
        Ok(())
    }
}

fn is_blank(Picture { channels, pixels, .. }: &Picture) -> bool {
    (0..*channels).all(|channel| {
        let ends = pixels.iter().skip(channel).step_by(*channels).minmax().into_option();
        ends.is_none_or(|(darkest, brightest)| brightest - darkest <= BLANK_LEVELS)
    })
}

impl Watch {
    /// Returns why the pose should be held, if it should. The first look has no `last_action`.
    pub fn look(
        &mut self,
        envelope: &Envelope,
        (names, measured): (&[String], &[f32]),
        pictures: &[Picture],
        last_action: Option<&[f32]>,
    ) -> Option<String> {
        if let Err(reason) = envelope.check_familiar(names, measured) {
            return Some(reason.to_string());
        }

        let spans = envelope.spans();
        let mut reasons = Vec::new();
        if last_action.is_some_and(|action| envelope.has_jumped(measured, &self.measured, action)) {
            reasons.push(
                "the joints jumped away from their targets. Check their readings, or reset the policy after moving the arm".into(),
            );
        }
        let is_frozen = self.measured == measured;
        if is_frozen && last_action.is_some_and(|action| envelope.is_left_behind(measured, action)) {
            reasons.push(
                "the joints read exactly as before, though they were sent elsewhere. Check the arm".into(),
            );
        }
        measured.clone_into(&mut self.measured);

        self.pictures.resize(pictures.len(), Default::default());
        for (picture @ Picture { name, pixels, .. }, (latest, then)) in
            pictures.iter().zip(&mut self.pictures)
        {
            if is_blank(picture) {
                reasons.push(format!("the picture {name} is blank. Check its camera"));
            } else if latest != pixels {
                *latest = pixels.to_vec();
                *then = measured.to_vec();
            } else if izip!(measured, &*then, &spans)
                .any(|(now, then, span)| (now - then).abs() > MOVED_SHARE * span)
            {
                reasons.push(format!(
                    "the picture {name} is stale: it has not changed while the arm moved. Check its camera"
                ));
            }
        }
        reasons.into_iter().next()
    }
}

#[cfg(test)]
mod tests {
    use super::super::player::tests::envelope;
    use super::*;

    #[test]
    fn each_kind_of_bad_observation_is_named_until_it_is_mended() {
        let mut watch = Watch::default();
        let mut look = |joint: f32, shade: u8, action: f32| {
            let pictures = [Picture { name: "front", channels: 1, pixels: &[0, shade] }];
            let action = [action];
            let last = (!watch.measured.is_empty()).then_some(&action[..]);
            watch.look(&envelope(), (&["elbow".into()], &[joint]), &pictures, last).unwrap_or_default()
        };
        assert_eq!(look(14.0, 100, 14.0), "");
        assert!(look(15.5, 101, 15.5).starts_with("elbow is 15.5, far outside"));
        assert!(look(5.0, 3, 5.0).contains("front is blank"));
        assert_eq!(look(5.1, 102, 5.0), "");
        // A scene may be still, and so may an arm that is sent nowhere.
        assert_eq!(look(5.1, 102, 5.0), "");
        assert!(look(5.1, 102, 8.0).contains("joints read exactly as before"));
        assert!(look(7.0, 102, 8.0).contains("front is stale"));
        assert!(look(7.1, 102, 8.0).contains("front is stale"));
        assert_eq!(look(7.2, 103, 8.0), "");
        // A joint that is blocked or knocked has not jumped.
        assert_eq!(look(-4.0, 104, 8.0), "");
        assert_eq!(look(-4.1, 105, -3.0), "");
        assert!(look(12.0, 106, -3.0).contains("jumped"));
        assert_eq!(look(-3.0, 107, -3.0), "");
    }
}
