//! Which of a scene's goals an episode must meet, in which order, and what its policy is told of them.

use anyhow::{Context, Result, ensure};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use zpolicy_files::plain;

use super::{Goal, wording};
use crate::config::TaskConfig;
use crate::environment::{Members, ObservationGroup, Placement, Progress};

/// The low bits of an order's key hold its member or [`SHORTENED`], the next its wording, and the high half a seed.
const SHORTENED: u64 = 0xffff;
const HELD_OUT_WORDING: u64 = 1 << 16;

/// Lists goals by their numbers.
pub type Order = Vec<usize>;

#[derive(Clone, Copy, Default, PartialEq)]
enum Telling {
    /// The one order never changes, so the policy needs only to know which goals are met.
    #[default]
    Flags,
    OneHot,
    Words,
}

/// Holds what one episode is to do, and how far it has come.
#[derive(Clone, Default)]
pub struct Assignment {
    pub order: Order,
    /// This many of its goals are met.
    pub met: usize,
    /// Under `task.shuffle` the policy is told another order.
    pub told: Order,
    pub sentence: Option<String>,
}

impl Assignment {
    pub fn of(order: Order) -> Self {
        Self { told: order.clone(), order, ..Self::default() }
    }
}

#[derive(Default)]
pub struct Orders {
    pub members: Members,
    /// There is one for each member.
    orders: Vec<Order>,
    /// Every episode is scored on this, if there is one.
    pub fixed: Option<Order>,
    goals: usize,
    telling: Telling,
    is_shuffled: bool,
}

/// Finds goals by their names. `key` is where the user gave them.
pub fn find_goals(goals: &[Goal], words: impl IntoIterator<Item: AsRef<str>>, key: &str) -> Result<Order> {
    let mut order = Order::new();
    for word in words {
        let word = word.as_ref();
        let index = goals.iter().position(|goal| plain(&goal.name) == plain(word)).with_context(|| {
            format!("{key} has `{word}`. The goals are {}", goal_names(goals, 0..goals.len()).join(", "))
        })?;
        ensure!(!order.contains(&index), "{key} has {word} twice. Remove one");
        order.push(index);
    }
    Ok(order)
}

pub fn goal_names(goals: &[Goal], order: impl IntoIterator<Item = usize>) -> Vec<String> {
    order.into_iter().map(|goal| goals[goal].name.clone()).collect()
}

impl Orders {
    pub fn new(goals: &[Goal], config: &TaskConfig) -> Result<Self> {
        let is_shuffled = config.shuffle;
        let single = Self {
            fixed: Some((0..goals.len()).collect()),
            goals: goals.len(),
            is_shuffled,
            ..Self::default()
        };
        if goals.is_empty() || config.set.is_empty() {
            return Ok(single);
        }
        let spelled = |words: &[String], key: &str| -> Result<_> {
            let spell = |word: &String| {
                let order = find_goals(goals, word.split('+'), key);
                Ok(goal_names(
                    goals,
                    order.context("a task with goals takes only orders of them, such as A+B")?,
                )
                .join("+"))
            };
            words.iter().map(spell).collect()
        };
        let members = Members::new(
            spelled(&config.set, "task.set")?,
            spelled(&config.held_out, "task.held_out")?,
            config,
        )?;
        let orders = members
            .names
            .iter()
            .map(|name| find_goals(goals, name.split('+'), "task.set"))
            .collect::<Result<Vec<_>>>()?;
        ensure!(!is_shuffled || orders.len() > 1, "task.shuffle has no other order to tell. Add to task.set");
        let is_worded = !config.one_hot && goals.iter().any(|goal| !goal.phrases.is_empty());
        ensure!(
            is_worded || config.instruction.is_none(),
            "the goals are told one-hot, since task.one_hot is set or they have no phrases. Give task.goals in place of task.instruction"
        );
        ensure!(
            !is_shuffled || config.instruction.is_none(),
            "task.shuffle would replace task.instruction. Leave one out"
        );
        let fixed = match (&config.goals[..], &config.instruction) {
            ([], None) => None,
            // The scene says what is wrong with a sentence, once it has checked the words.
            ([], Some(sentence)) => Some(wording::named_in(goals, sentence).unwrap_or_default()),
            (chosen, _) => Some(find_goals(goals, chosen, "task.goals")?),
        };
        Ok(Self {
            members,
            orders,
            fixed,
            telling: if is_worded { Telling::Words } else { Telling::OneHot },
            ..single
        })
    }

    pub fn is_set(&self) -> bool {
        self.telling != Telling::Flags
    }

    pub fn is_worded(&self) -> bool {
        self.telling == Telling::Words
    }

    pub fn is_held_out(&self, order: &Order) -> bool {
        self.orders[self.members.trained..].contains(order)
    }

    pub fn trained(&self) -> &[Order] {
        &self.orders[..self.members.trained]
    }

    pub fn draw_key(&self, placement: Placement, rng: &mut ChaCha8Rng) -> u64 {
        if !self.is_set() {
            return 0;
        }
        let member = self.members.of(placement).map_or(SHORTENED, |member| member as u64);
        member
            | (u64::from(self.members.holds_out(placement.split)) * HELD_OUT_WORDING)
            | u64::from(rng.random::<u32>()) << 32
    }

    pub fn assignment(
        &self,
        goals: &[Goal],
        Progress { order_key: key, goals_met, .. }: Progress,
    ) -> Assignment {
        let mut rng = ChaCha8Rng::seed_from_u64(key >> 32);
        let order = self.fixed.as_ref().or(self.orders.get((key & SHORTENED) as usize)).cloned();
        let mut assignment = Assignment::of(order.unwrap_or_else(|| self.shortened(&mut rng)));
        assignment.met = goals_met;
        if self.is_shuffled {
            let others = Vec::from_iter(self.orders.iter().filter(|other| **other != assignment.order));
            if let Some(other) = others.choose(&mut rng) {
                assignment.told.clone_from(other);
            }
        }
        assignment.sentence = self
            .is_worded()
            .then(|| wording::sentence(goals, &assignment.told, key & HELD_OUT_WORDING != 0, &mut rng));
        assignment
    }

    /// Draws an order that is trained on, and keeps some of its goals.
    fn shortened(&self, rng: &mut ChaCha8Rng) -> Order {
        let whole = &self.orders[rng.random_range(0..self.members.trained)];
        let mut order = whole.clone();
        let kept = rng.random_range(1..whole.len().max(2));
        while order.len() > kept {
            order.remove(rng.random_range(0..order.len()));
        }
        if self.is_held_out(&order) { whole.clone() } else { order }
    }

    /// Returns the group that [`Self::observe`] writes.
    pub fn group(&self, goals: &[Goal]) -> Option<ObservationGroup> {
        let name = match self.telling {
            Telling::Flags if !goals.is_empty() => "goals_met",
            Telling::OneHot => "next_goal",
            _ => return None,
        };
        Some(ObservationGroup::new(name, goals.iter().map(|goal| &goal.name)))
    }

    pub fn observe(&self, Assignment { told, met, .. }: &Assignment, out: &mut Vec<f32>) {
        match self.telling {
            Telling::Flags => self.flag(out, |goal| goal < *met),
            Telling::OneHot => self.flag(out, |goal| told.get(*met) == Some(&goal)),
            Telling::Words => {}
        }
    }

    /// In a set, flags the next goal and then all that are left.
    pub fn true_state(&self, Assignment { order, met, .. }: &Assignment, out: &mut Vec<f32>) {
        if self.is_set() {
            self.flag(out, |goal| order.get(*met) == Some(&goal));
            self.flag(out, |goal| order[*met..].contains(&goal));
        }
    }

    fn flag(&self, out: &mut Vec<f32>, is_flagged: impl Fn(usize) -> bool) {
        out.extend((0..self.goals).map(is_flagged).map(f32::from));
    }
}
