//! Skills between events on one task: where its goal is, and the controller that follows a skill.

use anyhow::{Context, Result};
use candle_core::Device;
use zpolicy_sim::{Environment, Spec};
use zpolicy_skills::events::{Events, Goal, Plan, Pursuit, World};
use zpolicy_skills::{Description, Skills};

use super::seeing::observe;
use super::{Controller, SkillExecutor};

pub struct Pursuer {
    /// Physics threads ask this copy, which is on the CPU.
    skills: Skills,
    goal: GoalSource,
}

enum GoalSource {
    /// For each object, these columns of the task's observation hold its goal.
    Observed(Vec<Option<Vec<usize>>>),
    Constant(Goal),
}

impl GoalSource {
    /// The task's own word comes before what the demonstrations' rewards showed.
    fn find(description: &Description, world: &World, spec: &Spec) -> Option<Self> {
        let names = description.context_names();
        let goals = spec.goal_columns();
        // A task may observe an object twice, and set a goal for one of the two.
        let observed = of_each_object(world, |column| {
            let [achieved, desired, _] = goals.as_ref()?;
            let mut seen = world.twins(column).filter_map(|twin| spec.observation_column(names[twin]));
            Some(desired.start + seen.find(|seen| achieved.contains(seen))? - achieved.start)
        });
        let stated = of_each_object(world, |column| {
            spec.goal_values.iter().find(|(name, _)| name == names[column]).map(|&(_, value)| value)
        });
        let has_own = goals.is_some() || !spec.goal_values.is_empty() || !spec.next_goal.is_empty();
        let rewarded =
            Some(world.rewarded.clone()).filter(|goal| !has_own && goal.iter().any(Option::is_some));
        observed.map(Self::Observed).or(stated.or(rewarded).map(Self::Constant))
    }
}

/// Looks up each column of each object's place. It is `None` unless some object has them all.
fn of_each_object<T>(world: &World, find: impl Fn(usize) -> Option<T>) -> Option<Vec<Option<Vec<T>>>> {
    let all = Vec::from_iter(
        world.objects.iter().map(|object| object.place.iter().map(|&column| find(column)).collect()),
    );
    all.iter().any(Option::is_some).then_some(all)
}

impl Pursuer {
    /// Other skills have none.
    pub fn new(skills: &Skills, spec: &Spec) -> Result<Option<Self>> {
        let Some(world) = &skills.description.events else { return Ok(None) };
        let goal = GoalSource::find(&skills.description, world, spec).with_context(|| {
            format!(
                "they plan toward a goal, and {} has none for their objects:\n  {}\nGive info[\"goal\"] at reset, as wide as \
                 the observation; or an object's place in achieved_goal; or one order of [goals] with `observed` values; or \
                 demonstrations whose reward is no distance, and steps up while an object is in place",
                spec.name,
                skills.description.world_in_words()[..world.objects.len()].join("\n  ")
            )
        })?;
        Ok(Some(Self { skills: skills.copy_on(&Device::Cpu)?, goal }))
    }

    fn events(&self) -> Result<&Events> {
        self.skills.events.as_ref().context("these are no skills between events")
    }

    fn goal(&self, observation: &[f32]) -> Goal {
        let read = |columns: &Vec<usize>| columns.iter().map(|&column| observation[column]).collect();
        match &self.goal {
            GoalSource::Observed(objects) => {
                objects.iter().map(|columns| columns.as_ref().map(read)).collect()
            }
            GoalSource::Constant(goal) => goal.clone(),
        }
    }

    /// Names the columns that the task's goals set, and that belong to no object that the skills can move.
    pub fn unreachable<'a>(&self, spec: &'a Spec) -> Vec<&'a str> {
        let description = &self.skills.description;
        let names = description.context_names();
        let objects = description.events.iter().flat_map(|world| &world.objects);
        let moved = Vec::from_iter(objects.flat_map(|object| &object.columns).map(|&column| names[column]));
        let is_elsewhere = |name: &str, value: f32| {
            let usual = names.iter().position(|known| *known == name).zip(description.events.as_ref());
            usual
                .is_some_and(|(column, world)| (value - world.mean[column]).abs() > 2.0 * world.scale[column])
        };
        let lost = spec
            .goal_values
            .iter()
            .filter(|(name, value)| !moved.contains(&&**name) && is_elsewhere(name, *value));
        lost.map(|(name, _)| &**name).collect()
    }

    /// `context` is the decoder's, and `observation` the task's.
    pub fn plan(&self, context: &[f32], observation: &[f32]) -> Result<Plan> {
        self.events()?.plan(context, &self.goal(observation))
    }

    /// Returns the controller for the one-hot `z`, which is an episode's skill of this `number`.
    pub fn controller<'a>(
        &'a self,
        executor: &'a SkillExecutor,
        (z, number): (&[f32], usize),
        (context, observation): (&[f32], &[f32]),
        reference: &'a mut [f32],
    ) -> Result<Box<dyn Controller + 'a>> {
        let code = z.iter().position(|&value| value > 0.5).context("z is no code")?;
        let skills = (&self.skills.description, self.events()?);
        let pursuit = Pursuit::new(skills, code, context, &self.goal(observation), number)?;
        Ok(Box::new(Pursuing { executor, skills: &self.skills, pursuit, reference }))
    }
}

struct Pursuing<'a> {
    executor: &'a SkillExecutor,
    skills: &'a Skills,
    pursuit: Pursuit<'a>,
    reference: &'a mut [f32],
}

impl Controller for Pursuing<'_> {
    fn is_finished(&self) -> bool {
        self.pursuit.is_finished()
    }

    fn act(&mut self, environment: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        let observation = observe(environment, self.skills.estimator.as_ref())?;
        environment.measure_pose(action);
        let pose = self.pursuit.next_pose(&self.executor.context(action, false, &observation, &[])?)?;
        self.executor.approach(&pose, self.reference, action)
    }
}
