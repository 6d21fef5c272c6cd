//! A z-policy acting through its skills.

use anyhow::Result;
use candle_core::Tensor;
use itertools::izip;
use zpolicy_kernels::to_host;
use zpolicy_sim::Placement;
use zpolicy_skills::Decoded;

use super::correcting::Correcting;
use super::editing::Editing;
use super::navigating::Navigating;
use super::{Agent, Chooser, Draws, Hierarchy, Inner, Wrapper};
use crate::episode::{Choice, SubEnv};
use crate::execution::{Controllers, Guard, Playing, SingleAction, SkillExecutor};

pub struct PolicyAgent<'a> {
    chooser: Chooser<'a>,
    pub wrappers: Vec<Box<dyn Wrapper + 'a>>,
    /// It cuts episodes short after this many skills, if that is fewer than the policy's own limit.
    pub patience: usize,
    /// Each episode has one, if its segments are joined and guarded.
    guards: Vec<Guard>,
    /// These episodes have begun since the others did, and have had no skill.
    restarted: Vec<usize>,
}

impl<'a> PolicyAgent<'a> {
    pub fn new(hierarchy: &'a Hierarchy, draws: Draws) -> Self {
        let is_set_aside = hierarchy.editor.as_ref().is_some_and(|editor| editor.is_set_aside > 0.0);
        let draws = if is_set_aside && draws.seed().is_none() { Draws::Prior } else { draws };
        Self::around(Chooser::new(hierarchy, draws))
    }

    /// Wraps the chooser in its hierarchy's editor, map and residual policy.
    pub fn around(chooser: Chooser<'a>) -> Self {
        let seed = chooser.draws.seed();
        let mut wrappers = Vec::<Box<dyn Wrapper>>::new();
        let is_trained = !matches!(chooser.draws, Draws::Prior);
        if let Some(editor) = chooser.hierarchy.editor.as_ref().filter(|_| is_trained) {
            wrappers.push(Box::new(Editing::new(chooser.hierarchy, editor, seed)));
        }
        if let Some(map) = chooser.hierarchy.map() {
            wrappers.push(Box::new(Navigating { map, seed, navigators: Vec::new() }));
        }
        if let Some(residual) = chooser.hierarchy.residual.as_ref().filter(|_| is_trained) {
            wrappers.push(Box::new(Correcting { residual, seed }));
        }
        Self { chooser, wrappers, patience: usize::MAX, guards: Vec::new(), restarted: Vec::new() }
    }

    /// Forgets how one environment's skills were played. It suits no agent that remembers.
    pub(crate) fn restart(&mut self, index: usize) {
        if let Some((_, rules)) = self.chooser.hierarchy.playing() {
            self.guards[index] = rules.guard();
        }
        self.restarted.push(index);
    }
}

impl Agent for PolicyAgent<'_> {
    fn begin(&mut self, placements: &[Placement]) -> Result<()> {
        self.wrappers.iter_mut().for_each(|wrapper| wrapper.begin(placements));
        let rules = self.chooser.hierarchy.playing().map(|(_, rules)| rules);
        self.guards = placements.iter().filter_map(|_| Some(rules?.guard())).collect();
        self.chooser.begin(placements)
    }

    fn complete_observations(&mut self, envs: &mut [SubEnv]) -> Result<()> {
        let hierarchy = self.chooser.hierarchy;
        if let Some((_, rules)) = hierarchy.playing() {
            for (guard, SubEnv { episode, environment, .. }) in
                self.guards.iter_mut().zip(&*envs).filter(|(_, env)| !env.is_done)
            {
                guard.look(rules, &hierarchy.spec, &episode.last.vector, &episode.last.images)?;
                environment.lack().into_iter().for_each(|lack| guard.hold(lack.to_owned()));
            }
        }
        hierarchy.complete_observations(envs)?;
        self.wrappers.iter_mut().try_for_each(|wrapper| wrapper.observe(envs))
    }

    fn choose(&mut self, envs: &mut [SubEnv]) -> Result<Vec<Choice>> {
        Inner { chooser: &mut self.chooser, wrappers: &mut self.wrappers }.choose(envs)
    }

    fn decode(&self, choices: &[Choice], envs: &[SubEnv]) -> Result<Option<Decoded>> {
        let hierarchy @ Hierarchy { skills, executor: Some(_), pursuer: None, .. } = self.chooser.hierarchy
        else {
            return Ok(None);
        };
        let contexts = hierarchy.contexts(envs)?;
        if choices[0].segment.is_empty() {
            return skills.decode(&Tensor::new(rows_of_z(choices), skills.device())?, &contexts).map(Some);
        }
        let steps = skills.description.architecture.stride();
        let poses =
            choices.iter().flat_map(|choice| choice.segment.iter().chain(&choice.tail)).copied().collect();
        let shape = (choices.len(), (), skills.description.columns.len());
        let poses = Tensor::from_vec(poses, shape, skills.device())?;
        Ok(Some(Decoded { poses, lengths: vec![steps; choices.len()], contexts }))
    }

    fn controllers(
        &mut self,
        choices: &[Choice],
        segments: Option<Decoded>,
        envs: &[SubEnv],
    ) -> Result<Controllers<'_>> {
        let Chooser { hierarchy, references, skills_chosen, .. } = &mut self.chooser;
        let is_first = *skills_chosen == 0;
        *skills_chosen += 1;
        if is_first {
            *references = envs.iter().flat_map(|env| &env.pose).copied().collect();
        }
        let restarted = std::mem::take(&mut self.restarted);
        for &index in &restarted {
            let pose = &envs[index].pose;
            references[index * pose.len()..][..pose.len()].copy_from_slice(pose);
        }
        let skills = match (&hierarchy.executor, segments, &hierarchy.pursuer) {
            (Some(executor), _, Some(pursuer)) => {
                let begin = |(choice, env, reference): (&Choice, &SubEnv, _)| {
                    if env.is_done {
                        return Ok(Box::new(SingleAction(None)) as _);
                    }
                    let seen = (&hierarchy.contexts([env])?[..], &env.episode.last.vector[..]);
                    pursuer.controller(executor, (&choice.z, env.episode.segments.len()), seen, reference)
                };
                izip!(choices, envs, references.chunks_exact_mut(envs[0].pose.len()))
                    .map(begin)
                    .collect::<Result<_>>()?
            }
            (Some(executor @ SkillExecutor { rules: Some(rules), .. }), Some(segments), _) => {
                let poses = to_host(&segments.poses)?;
                let play = |(index, guard, segment, env): (_, _, _, &SubEnv)| {
                    let is_first = is_first || restarted.contains(&index);
                    Box::new(Playing::new((executor, rules), guard, segment, &env.pose, is_first)) as _
                };
                izip!(0.., &mut self.guards, poses.chunks(poses.len() / envs.len()), envs).map(play).collect()
            }
            (Some(executor), Some(segments), _) => {
                executor.controllers(&rows_of_z(choices), segments, references, is_first)?
            }
            _ => choices.iter().map(|choice| Box::new(SingleAction(Some(choice.z.clone()))) as _).collect(),
        };
        let wrapped =
            |(skill, env)| self.wrappers.iter().fold(skill, |skill, wrapper| wrapper.control(skill, env));
        Ok(skills.into_iter().zip(envs).map(wrapped).collect())
    }

    fn max_skills(&self) -> usize {
        self.chooser.max_skills().min(self.patience)
    }
}

fn rows_of_z(choices: &[Choice]) -> Vec<&[f32]> {
    choices.iter().map(|choice| &choice.z[..]).collect()
}
