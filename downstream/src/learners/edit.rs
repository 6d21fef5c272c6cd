//! Choose, edit and refit. Critics read the segment that was run, as in Q-chunking (Li et al. 2025), and choose among
//! the decoder's proposals. The policy adds a bounded edit, as in EXPO (Dong et al. 2025). The decoder goes on learning
//! from the best episodes, so what the other two find becomes their next starting point.
//!
//! critics: the cross-entropy of Qᵢ(s, a) to r + γᵏ mean Q̄(s′, p′ + e′), where p′ is the best proposal that s′ had
//! policy:  λ |e|² − mean logit Q(s, p + e), where p is the proposal that was chosen
//! decoder: flow matching, as in pretraining
//!
//! Values are scaled to lie between 0 and 1. Proposals are kept with
//! their states, so a gradient step of the critics decodes nothing.

use anyhow::{Context, Result};
use candle_core::Tensor;
use itertools::{Itertools, chain, izip};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::fused::mean_squared_error;
use zpolicy_kernels::{Adam, AdamStep, Parameters, Scalar, Stream, both, stateful};
use zpolicy_skills::OUTLINE_PARTS;
use zpolicy_skills::own_settings::keys_of;

use super::{Build, LearnerConfig, LearnerEntry, Need};
use crate::agents::{Editor, Hierarchy, Judge, sigmoid};
use crate::batches::{Lead, ReplayBuffer, ReplayConfig, StoredEpisode, ValueScale};
use crate::policy::ZPolicy;
use crate::update::{CriticConfig, Gradients, Learner, POLICY, UpdateContext};

pub const ENTRY: LearnerEntry = LearnerEntry {
    needs: &[Need::Segments],
    has_kl: false,
    settings: keys_of::<Settings>,
    words: "policy.recurrent = false",
    equip,
    ..LearnerEntry::new("edit", &["policy_loss", "q_loss", "q", "edit_size", "refit_loss"], build)
};

const JUDGE: &str = "judge";
const DECODER: &str = "decoder";
/// A value is that of the best of this many proposals, one of which was chosen. Ranking more costs more than it tells.
const REPLAYED_PROPOSALS: usize = 4;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Settings {
    /// Segments that the decoder proposes at each choice, of which the critics take the best.
    #[schemars(range(min = 1, max = 256), extend("fixed" = true))]
    proposals: usize,
    /// The most that an edit adds to a column, as a share of how far a demonstration's skill usually takes that.
    #[schemars(range(min = 0, max = 100), extend("fixed" = true))]
    edit: f32,
    /// The weight of the edit's square, which keeps it at 0 where the critics do not care.
    #[schemars(range(min = 0, max = 1000))]
    edit_cost: f64,
    /// Gradient steps of the critics and the policy for each skill that was run.
    #[schemars(range(min = 0.001, max = 1000))]
    replay_ratio: f64,
    /// The share of those steps in which a `flow` decoder learns too.
    #[schemars(range(min = 0, max = 1))]
    refit: f64,
    /// The least share of its examples that are demonstrations. Otherwise they and the best episodes count by their numbers.
    #[schemars(range(min = 0, max = 1), extend("fixed" = true))]
    refit_share: f32,
    /// Its learning rate, as a share of the policy's.
    #[schemars(range(min = 0, max = 1000))]
    refit_rate: f64,
    replay: usize,
    replay_batch: usize,
    demo_share: Option<f64>,
    n_step: usize,
    tau: f64,
    #[serde(flatten)]
    critic: CriticConfig,
}

impl Default for Settings {
    fn default() -> Self {
        let ReplayConfig { replay, replay_batch, demo_share, .. } = ReplayConfig::default();
        Self {
            proposals: 8,
            edit: 0.3,
            edit_cost: 0.05,
            replay_ratio: 1.0,
            refit: 0.25,
            refit_share: 0.25,
            refit_rate: 0.5,
            replay,
            replay_batch,
            demo_share,
            n_step: 1,
            tau: 0.02,
            critic: CriticConfig::default(),
        }
    }
}

impl Settings {
    fn judge(&self, policy: &ZPolicy, seed: u64) -> Result<Judge> {
        let widths = vec![self.critic.critic_width; self.critic.critic_layers];
        Judge::new(policy.critic_features() + policy.space.given, &widths, seed, policy.device())
    }
}

fn equip(LearnerConfig { own, .. }: &LearnerConfig, hierarchy: &mut Hierarchy, seed: u64) -> Result<()> {
    let settings: Settings = own.read()?;
    let Hierarchy { policy, skills, editor, .. } = hierarchy;
    *policy = Editor::policy_for(policy, skills, seed)?;
    *editor = Some(Editor {
        decoder: skills.copy_on(skills.device())?,
        judge: settings.judge(policy, seed)?,
        proposals: settings.proposals,
        size: settings.edit,
        is_set_aside: 0.0,
    });
    Ok(())
}

struct Edit {
    settings: Settings,
    replay: ReplayBuffer,
    target: Judge,
    /// These are for the policy, the critics and the decoder.
    adams: [Adam; 3],
    scale: ValueScale,
    /// This update refits to these of the demonstrations, and to these of the policy's own episodes.
    best: [Vec<Lead>; 2],
}

stateful!(Edit, own => {
    "replay": own.replay,
    "target": own.target.parameters,
    "adam": own.adams[0],
    "judge_adam": own.adams[1],
    "decoder_adam": own.adams[2],
    "scale": own.scale,
});

fn build(Build { own, policy, editor, seed, .. }: Build) -> Result<Box<dyn Learner>> {
    let settings @ Settings { replay, replay_batch, demo_share, .. } = own.read()?;
    let Editor { judge, decoder, .. } = editor.context("the policy has no editor")?;
    Ok(Box::new(Edit {
        replay: ReplayBuffer::new(ReplayConfig {
            replay,
            replay_batch,
            demo_share,
            ..ReplayConfig::default()
        }),
        target: settings.judge(policy, seed)?,
        adams: [
            Adam::new(&policy.parameters)?,
            Adam::new(&judge.parameters)?,
            Adam::new(&decoder.parameters)?,
        ],
        scale: ValueScale::default(),
        best: Default::default(),
        settings,
    }))
}

/// A skill of the replay buffer, as its episode and its number there.
type Row<'a> = (&'a StoredEpisode, usize);

/// Returns a loss with the gradient of the cross-entropy of `logits` [rows, 2] to `targets` [rows], and the values' mean
/// squared error.
fn cross_entropy(logits: &Tensor, targets: &Tensor) -> Result<[Tensor; 2]> {
    let errors = sigmoid(&logits.detach())?.broadcast_sub(&targets.unsqueeze(1)?)?;
    let loss = (mean_squared_error(logits, &(logits.detach() - errors)?)? * 0.5)?;
    Ok([loss.clone(), (loss.detach() * 2.0)?])
}

/// Returns what the critics and the policy read of these rows' states, as [rows, features].
fn states(editor: &Editor, policy: &ZPolicy, rows: &[Row], stream: &mut Stream) -> Result<Tensor> {
    let seen = rows.iter().map(|&(episode, skill)| (skill, episode.observation(skill))).collect_vec();
    let inputs = policy.encode(seen.iter().map(|(skill, seen)| (*skill, seen)), Some(stream))?;
    editor.states(&inputs, rows.iter().map(|&(episode, skill)| episode.contexts.row(skill)))
}

/// Returns the outlines [rows, outline] of the proposals that were chosen in these rows.
fn chosen(policy: &ZPolicy, rows: &[Row]) -> Result<Tensor> {
    let width = OUTLINE_PARTS * policy.latent.size();
    let outlines = rows.iter().flat_map(|&(episode, skill)| &episode.proposals.row(skill)[..width]);
    Ok(Tensor::from_vec(outlines.copied().collect(), (rows.len(), width), policy.device())?)
}

impl Edit {
    /// Returns the values [rows] of these rows' states, by the target critics.
    fn values(&self, editor: &Editor, policy: &ZPolicy, rows: &[Row], stream: &mut Stream) -> Result<Tensor> {
        let states = &states(editor, policy, rows, stream)?.detach();
        let width = OUTLINE_PARTS * policy.latent.size();
        let count = editor.proposals.min(REPLAYED_PROPOSALS);
        // A demonstration's one proposal is what it did.
        let proposals = rows
            .iter()
            .flat_map(|&(episode, skill)| episode.proposals.row(skill).iter().cycle().take(count * width));
        let all =
            Tensor::from_vec(proposals.copied().collect(), (rows.len(), count, width), policy.device())?;
        let outlines = all.broadcast_mul(&editor.judge.best(states, &all)?.unsqueeze(2)?)?.sum(1)?;
        let edited = editor.edited(&outlines, &Editor::edits(policy, states, &outlines)?.detach())?;
        let values = sigmoid(&self.target.logits(states, &edited)?.detach())?;
        Ok(values.mean(1)?)
    }

    fn of_critics_and_policy(
        &self,
        context: &UpdateContext,
        editor: &Editor,
        stream: &mut Stream,
    ) -> Result<Gradients> {
        let &UpdateContext { policy, discount, .. } = context;
        let device = policy.device();
        let rows =
            (0..self.settings.replay_batch).map(|row| self.replay.sample_skill(row, stream)).collect_vec();
        let states = states(editor, policy, &rows, stream)?;
        let noise = stream.noise((rows.len(), policy.latent.size()), device)?;

        let of_critics = || {
            let later = rows
                .iter()
                .map(|&(own, skill)| (own, own.skills.min(skill + self.settings.n_step)))
                .collect_vec();
            let values = self.values(editor, policy, &later, stream)?;
            let targets = self.scale.targets(
                izip!(rows.iter().copied(), later.iter().map(|&(_, end)| end)),
                &values,
                discount,
            )?;
            let description = &editor.decoder.description;
            let ran = rows.iter().flat_map(|&(own, skill)| {
                description.outline(own.segments.row(skill), own.contexts.row(skill))
            });
            let ran = Tensor::from_vec(ran.collect(), (rows.len(), ()), device)?;
            let [loss, error] = cross_entropy(&editor.judge.logits(&states, &ran)?, &targets)?;
            let metrics = [("q_loss", &error), ("q", &targets.mean_all()?)];
            if !policy.shares_encoder() {
                return Gradients::new([(JUDGE, editor.judge.parameters.gradient(&loss)?)], &metrics);
            }
            let [of_judge, of_encoder] =
                Parameters::gradients([&editor.judge.parameters, &policy.parameters], &loss)?;
            Gradients::new([(JUDGE, of_judge), (POLICY, of_encoder)], &metrics)
        };
        let of_policy = || {
            let chosen = chosen(policy, &rows)?;
            let edits = Editor::edits(policy, &states, &chosen)?;
            let tried = (&edits + (noise * context.schedule.exploration)?)?;
            let logits = editor.judge.logits(&states.detach(), &editor.edited(&chosen, &tried)?)?;
            let square = edits.sqr()?.mean_all()?;
            let loss = ((&square * (self.settings.edit_cost * policy.latent.size() as f64))?
                - logits.mean_all()?)?;
            context
                .policy_gradients(&loss, &[("policy_loss", &loss), ("edit_size", &square.detach().sqrt()?)])
        };
        let (of_critics, of_policy) = both(device, of_critics, of_policy)?;
        of_critics.plus(of_policy)
    }

    /// Returns nothing until an episode of its own is worth imitating.
    fn of_decoder(&self, editor: &Editor, stream: &mut Stream) -> Result<Option<Gradients>> {
        let decoder = &editor.decoder;
        if self.best[1].is_empty() || !decoder.can_be_refitted() {
            return Ok(None);
        }
        let Settings { replay_batch, refit_share, refit, .. } = self.settings;
        let description = &decoder.description;
        // A few episodes of its own must not outweigh many demonstrations.
        let shown = description.sources.iter().map(|source| source.episodes).sum::<usize>() as f32;
        let share = refit_share.max(shown / (shown + self.best[1].len() as f32));
        let mut rows =
            self.replay.demonstrations.draw(&self.best[0], (share * replay_batch as f32) as usize, stream);
        rows.extend(self.replay.own.draw(&self.best[1], replay_batch - rows.len(), stream));
        let poses = |&(own, skill): &Row<'_>| {
            own.poses_from(skill, description.architecture.length, description.columns.len()).collect_vec()
        };
        let contexts = rows.iter().flat_map(|&(own, skill)| own.contexts.row(skill)).copied().collect_vec();
        let loss = decoder.refit_loss(rows.iter().flat_map(poses).collect(), &contexts, stream)?;
        // An update's metrics are means over all its steps.
        let metrics = [("refit_loss", &(loss.detach() / refit)?)];
        Gradients::new([(DECODER, decoder.parameters.gradient(&loss)?)], &metrics).map(Some)
    }
}

impl Learner for Edit {
    fn prepare(&mut self, &UpdateContext { batch, discount, .. }: &UpdateContext) -> Result<usize> {
        let Self { replay, scale, settings, .. } = self;
        let counts_shown = replay.own.is_empty() && settings.demo_share != Some(0.0);
        replay.add(&batch.episodes);
        let shown = replay.demonstrations.episodes().filter(|_| counts_shown);
        let newest = replay.own.episodes().rev().take(batch.episodes.len());
        chain(shown, newest).for_each(|episode| scale.widen_to(episode, discount));
        self.best = [replay.demonstrations.worth_imitating(), replay.own.best(discount)];
        let skills: usize = batch.episodes.iter().map(|episode| episode.segments.len()).sum();
        Ok((settings.replay_ratio * skills as f64).ceil() as usize)
    }

    fn gradients(&mut self, context: &UpdateContext, step: usize) -> Result<Gradients> {
        let editor = context.editor.context("the policy has no editor")?;
        let refits = |steps: usize| (steps as f64 * self.settings.refit).ceil();
        let mut gradients =
            self.of_critics_and_policy(context, editor, &mut context.stream(&format!("replay {step}")))?;
        if refits(step + 1) > refits(step)
            && let Some(more) = self.of_decoder(editor, &mut context.stream(&format!("refit {step}")))?
        {
            gradients = gradients.plus(more)?;
        }
        Ok(gradients)
    }

    fn apply(&mut self, context: &UpdateContext, gradients: &Gradients) -> Result<Scalar> {
        let Editor { judge, decoder, .. } = context.editor.context("the policy has no editor")?;
        let [of_policy, of_judge, of_decoder] = &mut self.adams;
        let at = |learning_rate| AdamStep { learning_rate, max_norm: Some(1.0) };
        of_judge.step(
            &judge.parameters,
            &gradients.networks[JUDGE],
            at(self.settings.critic.critic_learning_rate),
        )?;
        self.target.parameters.blend(&judge.parameters, self.settings.tau)?;
        if let Some(gradient) = gradients.networks.get(DECODER) {
            let rate = self.settings.refit_rate * context.schedule.adam.learning_rate;
            of_decoder.step(&decoder.parameters, gradient, at(rate))?;
        }
        context.step_policy(of_policy, gradients)
    }

    fn replay(&mut self) -> Option<&mut ReplayBuffer> {
        Some(&mut self.replay)
    }
}

#[cfg(test)]
mod tests {
    use zpolicy_kernels::to_host;

    use candle_core::{Device, Var};

    use super::*;

    #[test]
    fn the_critics_loss_has_the_gradient_of_the_cross_entropy() -> Result<()> {
        let logits = Var::new(&[[-3.0_f32, 0.0], [0.5, 6.0]], &Device::Cpu)?;
        let targets = Tensor::new(&[0.9_f32, 0.2], &Device::Cpu)?;
        // The cross-entropy of a logit x to a target t is log(1 + eˣ) − t x.
        let plain =
            ((logits.exp()? + 1.0)?.log()? - logits.broadcast_mul(&targets.unsqueeze(1)?)?)?.mean_all()?;
        let gradient = |loss: &Tensor| to_host(loss.backward()?.get(&logits).context("no gradient")?);
        let found = gradient(&cross_entropy(&logits, &targets)?[0])?;
        assert!(found.iter().zip(gradient(&plain)?).all(|(a, b)| (a - b).abs() < 1e-6), "{found:?}");
        Ok(())
    }
}
