//! Plays overlapping segments as one stream of actions, with no jump between them.

use std::collections::VecDeque;

use itertools::izip;

use super::Envelope;

/// Actions are in the skills' columns and units.
#[derive(Clone, Default)]
pub struct Player {
    /// Without one, nothing is limited.
    envelope: Option<Envelope>,
    /// A new segment takes over from the old one in this many steps.
    fade: usize,
    plan: VecDeque<Vec<f32>>,
    /// It is empty until the first action or measurement.
    last: Vec<f32>,
}

impl Player {
    pub fn new(envelope: Option<Envelope>, stride: usize) -> Self {
        Self { envelope, fade: Self::fade_for(stride), ..Self::default() }
    }

    /// Counts the steps in which one segment gives way to the next, if one is chosen every `stride` steps.
    pub fn fade_for(stride: usize) -> usize {
        stride / 2
    }

    /// Returns the share of the old segment in this step of a fade.
    pub fn old_share(fade: usize, step: usize) -> f32 {
        fade.saturating_sub(step) as f32 / (fade + 1) as f32
    }

    pub fn envelope(&self) -> Option<&Envelope> {
        self.envelope.as_ref()
    }

    /// The latest action, if there was one.
    pub fn last(&self) -> Option<&[f32]> {
        Some(&self.last[..]).filter(|last| !last.is_empty())
    }

    /// Takes this for the latest action, and drops what was to follow the old one.
    pub fn go_on_from(&mut self, action: Vec<f32>) {
        self.last = action;
        self.plan.clear();
    }

    pub fn hold(&mut self) {
        self.plan.clear();
    }

    pub fn is_holding(&self) -> bool {
        self.plan.is_empty()
    }

    /// Takes a segment [steps × columns] whose first `late` steps have passed. It fades in over the plan, or over the
    /// last action where the plan has run out.
    pub fn take(&mut self, segment: &[f32], columns: usize, late: usize) {
        let old = std::mem::take(&mut self.plan);
        let mut rows = segment.chunks(columns);
        // An answer that is later than its whole segment still says where to go.
        let due = rows.clone().skip(late).chain(rows.next_back().filter(|_| late * columns >= segment.len()));
        for (step, new) in due.enumerate() {
            let before = old.get(step).or(old.back()).unwrap_or(&self.last);
            let share = Self::old_share(self.fade, step);
            let mut row = new.to_vec();
            row.iter_mut().zip(before).for_each(|(value, old)| *value += share * (old - *value));
            self.plan.push_back(row);
        }
    }

    /// Returns the next action. With no plan it holds the pose, and it is empty if that is not known either.
    pub fn step(&mut self) -> &[f32] {
        let extents = self.envelope.iter().flat_map(|envelope| &envelope.actions);
        match self.plan.pop_front() {
            Some(mut action) => {
                for (value, last, extent) in izip!(&mut action, &self.last, extents) {
                    // The speed comes last, so that an arm outside the range is led into it gently.
                    let [low, high] = extent.range;
                    *value = value.max(low).min(high).max(last - extent.step).min(last + extent.step);
                }
                self.last = action;
            }
            None => {
                let speeds = self.last.iter_mut().zip(extents).filter(|(_, extent)| extent.rests_at_zero);
                speeds.for_each(|(value, _)| *value = 0.0);
            }
        }
        &self.last
    }
}

#[cfg(test)]
pub(super) mod tests {
    use zpolicy_kernels::Stream;

    use super::super::{Extent, Follower};
    use super::*;

    /// One joint that went from 0 to 10, by at most 1 a step and 2 ahead of where it was.
    pub fn envelope() -> Envelope {
        let follower = Some(Follower { observation: 0, lead: 2.0 });
        let joint = Extent { range: [0.0, 10.0], step: 1.0, first: 0.0, follower, rests_at_zero: false };
        Envelope { actions: vec![joint], observations: vec![[0.0, 10.0]] }
    }

    fn steps(player: &mut Player, count: usize) -> Vec<f32> {
        (0..count).map(|_| player.step()[0]).collect()
    }

    #[test]
    fn a_late_segment_is_joined_where_it_stands_by_then_and_the_old_one_runs_meanwhile() {
        let mut player = Player::new(None, 6);
        player.take(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0], 1, 0);
        assert_eq!(steps(&mut player, 4), [0.0, 1.0, 2.0, 3.0]);
        // It was asked for two steps ago, and lies 4 above the first.
        player.take(&[6.0, 7.0, 8.0, 9.0, 10.0, 11.0], 1, 2);
        assert_eq!(steps(&mut player, 5), [5.0, 7.0, 8.75, 11.0, 11.0]);
        player.take(&[20.0, 15.0], 1, 7);
        assert_eq!(steps(&mut player, 2), [12.0, 12.0]);
    }

    #[test]
    fn no_segment_takes_an_action_further_or_faster_than_the_envelope() {
        let mut player = Player::new(Some(envelope().widened(0.1)), 4);
        let mut stream = Stream::new(0, "segments", 0);
        player.go_on_from(vec![5.0]);
        let mut actions = vec![5.0];
        for round in 0..300 {
            let aim = [-100.0, 100.0, f32::NAN, 5.0][round / 10 % 4];
            player.take(&Vec::from_iter((0..8).map(|_| aim + 20.0 * stream.normal())), 1, stream.below(10));
            actions.extend(steps(&mut player, 4));
        }
        assert!(actions.iter().all(|action| (-1.0..=11.0).contains(action)));
        assert!(actions.contains(&-1.0) && actions.contains(&11.0));
        assert!(actions.windows(2).all(|pair| (pair[1] - pair[0]).abs() < 1.1001));
    }

    #[test]
    fn an_arm_outside_the_range_is_led_into_it_and_a_speed_holds_at_zero() {
        let mut player = Player::new(Some(envelope()), 0);
        player.go_on_from(envelope().staying(&[14.0]));
        player.take(&[9.0; 3], 1, 0);
        assert_eq!(steps(&mut player, 4), [13.0, 12.0, 11.0, 11.0]);

        let speed = Extent { follower: None, rests_at_zero: true, ..envelope().actions[0] };
        let envelope = Envelope { actions: vec![speed], ..envelope() };
        let mut player = Player::new(Some(envelope.clone()), 0);
        player.go_on_from(envelope.staying(&[7.0]));
        player.take(&[3.0; 2], 1, 0);
        assert_eq!(steps(&mut player, 3), [1.0, 2.0, 0.0]);
    }
}
