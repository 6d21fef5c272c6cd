//! An editor's part in acting.

use anyhow::{Result, ensure};
use candle_core::Tensor;
use itertools::{Itertools, izip};
use zpolicy_kernels::{Stream, to_host};
use zpolicy_sim::Diverged;

use super::{Editor, Hierarchy, Inner, Wrapper};
use crate::episode::{Choice, SubEnv, stream};

pub struct Editing<'a> {
    hierarchy: &'a Hierarchy,
    editor: &'a Editor,
    /// Without it, the edits are greedy.
    seed: Option<u64>,
    /// Each episode's latest proposals, as [proposals × length × columns].
    proposed: Vec<Vec<f32>>,
}

impl<'a> Editing<'a> {
    pub fn new(hierarchy: &'a Hierarchy, editor: &'a Editor, seed: Option<u64>) -> Self {
        Self { hierarchy, editor, seed, proposed: Vec::new() }
    }

    fn stream(&self, purpose: &str, env: &SubEnv) -> Stream {
        let skills = env.episode.segments.len();
        match self.seed {
            Some(seed) => stream(seed, &format!("{purpose} skill {skills}"), env.episode.placement),
            None => Editor::greedy_stream(purpose, skills),
        }
    }
}

impl Wrapper for Editing<'_> {
    fn observe(&mut self, envs: &mut [SubEnv]) -> Result<()> {
        self.proposed.resize(envs.len(), Vec::new());
        let Editor { decoder, proposals: count, .. } = self.editor;
        let description = &decoder.description;
        let latent = decoder.latent().size();
        let due = envs.iter().positions(|env| env.episode.last.proposals.is_empty()).collect_vec();
        if due.is_empty() {
            return Ok(());
        }
        let rows = due.iter().flat_map(|&index| std::iter::repeat_n(&envs[index], *count));
        let noise =
            due.iter().flat_map(|&index| self.editor.noise(|purpose| self.stream(purpose, &envs[index])));
        let noise = Tensor::from_vec(noise.collect(), ((), latent), decoder.device())?;
        let z = self.hierarchy.prior_in(rows.clone())?.sample(&noise)?.z;
        let decoded = decoder.decode(&z, &self.hierarchy.contexts(rows)?)?;
        let poses = to_host(&decoded.poses)?;
        let executed = description.architecture.stride() * description.columns.len();
        let contexts = decoded.contexts.chunks(decoded.contexts.len() / due.len());
        for (&index, poses, contexts) in izip!(&due, poses.chunks(poses.len() / due.len()), contexts) {
            let seen = &mut envs[index].episode.last;
            seen.context = contexts[..contexts.len() / count].to_vec();
            let segments = poses.chunks(poses.len() / count);
            seen.proposals = segments
                .flat_map(|segment| description.outline(&segment[..executed], &seen.context))
                .collect();
            self.proposed[index] = poses.to_vec();
        }
        Ok(())
    }

    /// Moves the chosen proposal to the front of its observation's, where the learner finds it.
    fn choose(&mut self, _: Inner, envs: &mut [SubEnv]) -> Result<Vec<Choice>> {
        let Editor { decoder, judge, proposals: count, size, .. } = self.editor;
        let policy = &self.hierarchy.policy;
        let device = policy.device();
        let running = envs.iter().positions(|env| !env.is_done).collect_vec();
        let seen =
            running.iter().map(|&index| &envs[index].episode).map(|own| (own.segments.len(), &own.last));
        let inputs = policy.encode(seen.clone(), None)?;
        let states = self.editor.states(&inputs, seen.clone().map(|(_, seen)| &seen.context[..]))?;
        let proposals = seen.flat_map(|(_, seen)| &seen.proposals).copied().collect();
        let best = judge.best(&states, &Tensor::from_vec(proposals, (running.len(), *count, ()), device)?)?;

        let mut outlines = Vec::<f32>::new();
        for (&index, best) in running.iter().zip(best.argmax(1)?.to_vec1::<u32>()?) {
            for proposals in [&mut envs[index].episode.last.proposals, &mut self.proposed[index]] {
                let width = proposals.len() / count;
                proposals.rotate_left(best as usize * width);
            }
            let proposals = &envs[index].episode.last.proposals;
            outlines.extend(&proposals[..proposals.len() / count]);
        }
        let outlines = Tensor::from_vec(outlines, (running.len(), ()), device)?;
        let edits = Editor::edits(policy, &states, &outlines)?.to_vec2::<f32>()?;

        let first =
            |poses: &Vec<f32>| Choice { segment: poses[..poses.len() / count].to_vec(), ..Choice::default() };
        let mut choices = self.proposed.iter().map(first).collect_vec();
        for (&index, mut edit) in running.iter().zip(edits) {
            if self.seed.is_some() {
                let stream = &mut self.stream("editing", &envs[index]);
                edit.iter_mut().for_each(|value| *value += policy.exploration * stream.normal());
            }
            let choice = &mut choices[index];
            for (pose, column) in choice.segment.iter_mut().zip((0..edit.len()).cycle()) {
                *pose += size * edit[column] * decoder.description.reach(column).distance;
            }
            ensure!(
                choice.segment.iter().all(|pose| pose.is_finite()),
                Diverged("the edited segment is NaN or infinite. Lower learner.learning_rate".into())
            );
            choice.z = edit;
        }
        let description = &decoder.description;
        for choice in &mut choices {
            choice.tail =
                choice.segment.split_off(description.architecture.stride() * description.columns.len());
        }
        Ok(choices)
    }
}
