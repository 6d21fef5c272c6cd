//! A [`Guard`](crate::execution::Guard) in an exported policy: segments are joined and limited, and a bad observation
//! holds the pose.

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_kernels::trace::{Traced, cat, row};
use zpolicy_skills::{BLANK_LEVELS, Envelope, Extent, JUMP_LEADS, MOVED_SHARE, Player};

use super::memory::Memory;
use super::{any, not, one_hot};
use crate::agents::Hierarchy;
use crate::execution::{Rules, SkillExecutor};

/// These flag that there is a latest action, that the plan still holds, and that the pose is held.
pub const HAS_LAST: &str = "guard has last";
const HAS_PLAN: &str = "guard has plan";
const HELD: &str = "guard held";
const LAST: &str = "guard last";
const MEASURED: &str = "guard measured";
/// Each camera has these: its latest picture, and what was measured when that first came.
const PICTURE: &str = "guard picture";
const THEN: &str = "guard then";

pub struct TracedGuard<'a> {
    hierarchy: &'a Hierarchy,
    executor: &'a SkillExecutor,
    rules: &'a Rules,
}

fn each(envelope: &Envelope, of: impl Fn(&Extent) -> f32) -> Result<Tensor> {
    Ok(row(envelope.actions.iter().map(of))?)
}

/// Flags whether any of these `gaps` is larger than its bound.
fn is_beyond(gaps: &Tensor, bounds: &Tensor) -> Result<Tensor> {
    if gaps.elem_count() == 0 {
        return Ok(row([0.0])?);
    }
    any(&gaps.each("Abs", Tensor::abs)?.exceeds(bounds)?)
}

impl<'a> TracedGuard<'a> {
    pub fn of(hierarchy: &'a Hierarchy) -> Option<Self> {
        hierarchy.playing().map(|(executor, rules)| Self { hierarchy, executor, rules })
    }

    fn length(&self) -> usize {
        self.hierarchy.skills.description.architecture.length
    }

    pub fn memory_sizes(&self) -> Vec<(String, usize)> {
        let measured = self.rules.measured.len();
        let own = [(HAS_LAST, 1), (HAS_PLAN, 1), (HELD, 1), (LAST, self.rules.columns), (MEASURED, measured)];
        let mut sizes = Vec::from(own.map(|(name, size)| (name.to_owned(), size)));
        for (at, image) in self.hierarchy.spec.images.iter().enumerate().filter(|_| measured > 0) {
            sizes.extend([(format!("{PICTURE} {at}"), image.bytes()), (format!("{THEN} {at}"), measured)]);
        }
        sizes
    }

    /// Returns the action that keeps the arm where it is, as [`Envelope::staying`].
    fn staying(envelope: &Envelope, measured: &Tensor) -> Result<Tensor> {
        let count = envelope.observations.len();
        let places = envelope
            .actions
            .iter()
            .zip(count..)
            .map(|(own, idle)| own.follower.map_or(idle, |own| own.observation));
        Ok(cat(&[measured, &row(envelope.staying(&vec![0.0; count]))?], 1)?.columns(places)?)
    }

    /// As [`Envelope::has_jumped`].
    fn has_jumped(envelope: &Envelope, measured: &Tensor, memory: &Memory) -> Result<Tensor> {
        let now = Self::staying(envelope, measured)?;
        let stood = Self::staying(envelope, &memory[MEASURED])?;
        let last = &memory[LAST];
        let on_its_way = now.at_least(&stood.at_most(last)?)?.at_most(&stood.at_least(last)?)?;
        let leads = now.minus(&on_its_way)?.each("Abs", Tensor::abs)?.over(&each(envelope, Extent::lead)?)?;
        Ok(leads.sum_along(1)?.exceeds(&row([JUMP_LEADS])?)?)
    }

    /// As [`Watch::look`](zpolicy_skills::Watch::look). Flags a bad observation, and an unfamiliar one.
    fn look(
        envelope: &Envelope,
        measured: &Tensor,
        images: &[Tensor],
        memory: &mut Memory,
    ) -> Result<[Tensor; 2]> {
        let before = memory.clone();
        let mut is_wild = row([0.0])?;
        let mut faults = Vec::new();
        let has_measures = !envelope.observations.is_empty();
        if has_measures {
            let [low, high] = [0, 1].map(|side| row(envelope.familiar().iter().map(|ends| ends[side])));
            is_wild = any(&low?.exceeds(measured)?.at_least(&measured.exceeds(&high?)?)?)?;
            let is_frozen = not(&any(&not(&measured.equals(&memory[MEASURED])?)?)?)?;
            let gaps = memory[LAST].minus(&Self::staying(envelope, measured)?)?;
            faults.push(
                is_beyond(&gaps, &each(envelope, Extent::lead)?)?
                    .times(&is_frozen)?
                    .times(&memory[HAS_LAST])?,
            );
            faults.push(Self::has_jumped(envelope, measured, memory)?.times(&memory[HAS_LAST])?);
            memory.set(MEASURED, measured.clone());
        }
        for (at, image) in images.iter().enumerate() {
            let pixels = image.reshaped(((), image.dim(3)?))?;
            let spans = pixels.max_along(0)?.plus(&pixels.scaled(-1.0, 0.0)?.max_along(0)?)?;
            let is_clear = any(&spans.exceeds(&row([BLANK_LEVELS.into()])?)?)?;
            faults.push(not(&is_clear)?);
            if has_measures {
                let [picture, then] = [PICTURE, THEN].map(|name| format!("{name} {at}"));
                let pixels = image.reshaped((1, ()))?;
                let is_new = is_beyond(&pixels.minus(&memory[&picture])?, &row([0.0])?)?.times(&is_clear)?;
                memory.set(&picture, is_new.choosing(&pixels, &memory[&picture])?);
                memory.set(&then, is_new.choosing(measured, &memory[&then])?);
                let bounds = row(envelope.spans().into_iter().map(|span| MOVED_SHARE * span))?;
                faults.push(is_beyond(&measured.minus(&memory[&then])?, &bounds)?);
            }
        }
        memory.merge(&before, |_| false, &is_wild)?;
        faults.push(is_wild.clone());
        Ok([any(&cat(&faults, 1)?)?, is_wild])
    }

    /// Looks at the observation, and joins the plan in `next` to the old one. On a bad one, `next` forgets its skill.
    pub fn take(&self, vector: &Tensor, images: &[Tensor], old: &Memory, next: &mut Memory) -> Result<()> {
        let length = self.length();
        let mut kept = old.clone();
        let mut is_bad = row([0.0])?;
        let goes_on = old[HAS_PLAN].times(&row([length as f32])?.exceeds(&old["age"])?)?;
        if let Some(envelope) = self.rules.envelope() {
            let measured = vector.columns(self.rules.measured.iter().copied())?;
            let is_wild;
            [is_bad, is_wild] = Self::look(envelope, &measured, images, &mut kept)?;
            kept.set(LAST, old[HAS_LAST].choosing(&old[LAST], &Self::staying(envelope, &measured)?)?);
            kept.set(HAS_LAST, old[HAS_LAST].at_least(&not(&is_wild)?)?);
        }

        // Row k of this picks the old plan's pose for the new one's step k.
        let steps = row((0..length).map(|step| step as f32))?;
        let later = steps
            .reshaped((length, 1))?
            .plus(&old["age"])?
            .clipped(0.0, (length - 1) as f32)?
            .equals(&steps)?;
        let before = goes_on.choosing(&later.product(&old["plan"].reshaped((length, ()))?)?, &kept[LAST])?;
        let fade = Player::fade_for(self.rules.stride);
        let shares = row((0..length).map(|step| Player::old_share(fade, step)))?.reshape((length, 1))?;
        let new = next["plan"].reshaped((length, ()))?;
        let joined = new.plus(&before.minus(&new)?.times(&shares.times(&kept[HAS_LAST])?)?)?;
        next.set("plan", joined.reshaped((1, ()))?);

        for name in ["age", "length"] {
            kept.set(name, next[name].clone());
        }
        next.merge(&kept, |name| name.starts_with("guard"), &is_bad)?;
        next.set(HAS_PLAN, not(&is_bad)?);
        next.set(HELD, is_bad);
        Ok(())
    }

    /// As [`Player::step`]. Returns the action in its own units, and whether it holds the pose.
    pub fn step(&self, is_missing: &Tensor, pose: &Tensor, memory: &mut Memory) -> Result<(Tensor, Tensor)> {
        let is_whole = not(is_missing)?;
        memory.set(HAS_PLAN, memory[HAS_PLAN].times(&is_whole)?);
        if self.rules.envelope().is_none() {
            memory.set(HAS_LAST, memory[HAS_LAST].at_least(&is_whole)?);
        }
        memory.set("length", memory["length"].times(&is_whole)?.times(&memory[HAS_LAST])?);
        let last = &memory[LAST];
        let mut planned = one_hot(&memory["age"], self.length())?
            .product(&memory["plan"].reshaped((self.length(), ()))?)?;
        let mut holding = last.clone();
        if let Some(envelope) = self.rules.envelope() {
            let step = each(envelope, |own| own.step)?;
            planned = planned
                .at_least(&each(envelope, |own| own.range[0])?)?
                .at_most(&each(envelope, |own| own.range[1])?)?;
            planned = planned.at_least(&last.minus(&step)?)?.at_most(&last.plus(&step)?)?;
            holding = last.times(&each(envelope, |own| (!own.rests_at_zero).into())?)?;
        }
        memory.set(LAST, memory[HAS_PLAN].choosing(&planned, &holding)?);
        Ok((self.executor.link.traced_to_robot(&memory[LAST], pose)?, memory[HELD].at_least(is_missing)?))
    }
}
