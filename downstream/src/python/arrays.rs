//! Observations and skills as the flat arrays that Python gets. Each has a row for each of a batch, or is empty.

use serde_json::{Value, json};
use zpolicy_kernels::Latent;
use zpolicy_sim::Spec;
use zpolicy_skills::Skills;

use crate::batches::Sampled;
use crate::episode::Observation;
use crate::policy::Normaliser;

#[derive(Default)]
pub struct Observations {
    pub vector: Vec<f32>,
    pub normalised: Vec<f32>,
    /// The prior's means or logits, and its deviations.
    pub prior_centres: Vec<f32>,
    pub prior_deviations: Vec<f32>,
    pub images: Vec<u8>,
    pub tokens: Vec<u32>,
    /// The skills that each episode has had so far.
    pub skills: Vec<u32>,
}

#[derive(Default)]
pub struct Transitions {
    pub now: Observations,
    pub next: Observations,
    pub z: Vec<f32>,
    pub rewards: Vec<f32>,
    pub discounts: Vec<f32>,
    /// This many of the first rows are demonstrations'.
    pub shown: usize,
}

/// Makes those arrays for one task and its skills.
#[derive(Clone)]
pub struct Reader {
    /// It tells Python their shapes.
    pub layout: Value,
    pub latent: Latent,
    /// Whether the standard distribution is the prior, or stands in for one.
    is_standard: bool,
}

impl Reader {
    /// `spec` is as the policy sees it.
    pub fn new(spec: &Spec, skills: &Skills) -> Self {
        let latent = skills.latent();
        let layout = json!({
            "task": spec.name,
            "observations": Vec::from_iter(spec.observation_names()),
            "cameras": Vec::from_iter(spec.images.iter().map(|image| (&image.name, image.shape))),
            "latent": latent.size(),
            "has_codes": matches!(latent, Latent::Code(_)),
        });
        Self { layout, latent, is_standard: skills.description.prior.is_none() && skills.events.is_none() }
    }

    /// Each observation comes with its count of skills used.
    pub fn observations<'a>(
        &self,
        rows: impl ExactSizeIterator<Item = (usize, &'a Observation)>,
        normaliser: &Normaliser,
    ) -> Observations {
        let count = rows.len();
        let size = self.latent.size();
        let mut all = Observations::default();
        for (skills, Observation { vector, images, tokens, prior, .. }) in rows {
            all.vector.reserve((count - all.skills.len()) * vector.len());
            all.vector.extend(vector);
            all.images.extend(images);
            all.tokens.extend(tokens);
            all.skills.push(skills as u32);
            let (centres, spreads) = prior.split_at(size.min(prior.len()));
            all.prior_centres.extend(centres);
            all.prior_deviations.extend(spreads);
        }
        Latent::spreads_to_deviations(&mut all.prior_deviations);
        if self.is_standard {
            all.prior_centres = vec![0.0; count * size];
            all.prior_deviations =
                vec![1.0; if self.latent == Latent::Code(size) { 0 } else { count * size }];
        }
        all.normalised.clone_from(&all.vector);
        let width = all.vector.len().checked_div(count).unwrap_or(0);
        all.normalised.chunks_exact_mut(width.max(1)).for_each(normaliser.scaler());
        all
    }

    pub fn transitions(&self, rows: &[Sampled], shown: usize, normaliser: &Normaliser) -> Transitions {
        Transitions {
            now: self.observations(rows.iter().map(|row| (row.now.0, &row.now.1)), normaliser),
            next: self.observations(rows.iter().map(|row| (row.next.0, &row.next.1)), normaliser),
            z: rows.iter().flat_map(|row| row.z).copied().collect(),
            rewards: rows.iter().map(|row| row.reward).collect(),
            discounts: rows.iter().map(|row| row.onward).collect(),
            shown,
        }
    }
}
