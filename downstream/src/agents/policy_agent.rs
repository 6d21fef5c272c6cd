//! A z-policy acting through its skills.

use anyhow::Result;
use candle_core::Tensor;
use zpolicy_sim::Placement;
use zpolicy_skills::Decoded;

use super::correcting::Correcting;
use super::navigating::Navigating;
use super::{Agent, Chooser, Draws, Hierarchy, Inner, Wrapper};
use crate::episode::{Choice, SubEnv};
use crate::execution::{Controllers, SingleAction};

pub struct PolicyAgent<'a> {
    chooser: Chooser<'a>,
    pub wrappers: Vec<Box<dyn Wrapper + 'a>>,
}

impl<'a> PolicyAgent<'a> {
    pub fn new(hierarchy: &'a Hierarchy, draws: Draws) -> Self {
        Self::around(Chooser::new(hierarchy, draws))
    }

    /// Wraps the chooser in its hierarchy's map and residual policy.
    pub fn around(chooser: Chooser<'a>) -> Self {
        let seed = chooser.draws.seed();
        let mut wrappers = Vec::<Box<dyn Wrapper>>::new();
        if let Some(map) = chooser.hierarchy.map() {
            wrappers.push(Box::new(Navigating { map, seed, navigators: Vec::new() }));
        }
        if let Some(residual) = &chooser.hierarchy.residual
            && !matches!(chooser.draws, Draws::Prior)
        {
            wrappers.push(Box::new(Correcting { residual, seed }));
        }
        Self { chooser, wrappers }
    }
}

impl Agent for PolicyAgent<'_> {
    fn begin(&mut self, placements: &[Placement]) -> Result<()> {
        self.wrappers.iter_mut().for_each(|wrapper| wrapper.begin(placements));
        self.chooser.begin(placements)
    }

    fn complete_observations(&self, envs: &mut [SubEnv]) -> Result<()> {
        self.chooser.hierarchy.complete_observations(envs)
    }

    fn choose(&mut self, envs: &mut [SubEnv]) -> Result<Vec<Choice>> {
        Inner { chooser: &mut self.chooser, wrappers: &mut self.wrappers }.choose(envs)
    }

    fn decode(&self, choices: &[Choice], envs: &[SubEnv]) -> Result<Option<Decoded>> {
        let hierarchy @ Hierarchy { skills, executor: Some(_), .. } = self.chooser.hierarchy else {
            return Ok(None);
        };
        let z = Tensor::new(rows_of_z(choices), skills.device())?;
        skills.decode(&z, &hierarchy.contexts(envs)?).map(Some)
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
        let skills = match hierarchy.executor.as_ref().zip(segments) {
            Some((executor, segments)) => {
                executor.controllers(&rows_of_z(choices), segments, references, is_first)?
            }
            None => {
                choices.iter().map(|choice| Box::new(SingleAction(Some(choice.z.clone()))) as _).collect()
            }
        };
        let wrapped =
            |(skill, env)| self.wrappers.iter().fold(skill, |skill, wrapper| wrapper.control(skill, env));
        Ok(skills.into_iter().zip(envs).map(wrapped).collect())
    }

    fn max_skills(&self) -> usize {
        self.chooser.max_skills()
    }
}

fn rows_of_z(choices: &[Choice]) -> Vec<&[f32]> {
    choices.iter().map(|choice| &choice.z[..]).collect()
}
