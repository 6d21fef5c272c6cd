//! What was found in the play: the objects, and the kinds of skill that change them. A skill file stores it as JSON.
//!
//! Columns count along a decoder's context, and all values are in the data's own units.

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::measures::{distance, picked};

/// Two places count as one within this share of the object's usual move.
pub const TOLERANCE: f32 = 0.125;

/// An object that the user has not named is called this, and its number.
pub const UNNAMED: &str = "object ";

/// Each object's place.
pub type Places = Vec<Vec<f32>>;
/// Each object's wanted place, if it has one.
pub type Goal = Vec<Option<Vec<f32>>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct World {
    pub objects: Vec<Object>,
    pub kinds: Vec<Kind>,
    /// The decoder reads these columns whichever object it is after. They are no object's, and no speeds.
    pub robot: Vec<usize>,
    /// Each column's mean and scale. The objects of a family share theirs.
    pub mean: Vec<f32>,
    pub scale: Vec<f32>,
    /// A column has moved if its mean over `window` steps changes by this much from one window to the next.
    pub thresholds: Vec<f32>,
    /// These steps are a fifth of a second. The decoder writes twice as many, of which they are executed.
    pub window: usize,
    /// An event ends with a rest of at least this many steps.
    pub rest: usize,
    /// The places that the data's rewards pay for.
    pub rewarded: Goal,
    /// The start of one episode, to be shown.
    pub example: Vec<Vec<f32>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Object {
    pub name: String,
    pub columns: Vec<usize>,
    /// Skills and goals set these of its columns. The others, such as a cube's turn, come as they may.
    pub place: Vec<usize>,
    /// If the robot carries it, these map the robot's columns and a 1 to where each number of its place would be.
    pub hand: Vec<Vec<f32>>,
    /// The length of its usual move.
    pub reach: f32,
    /// Objects that are alike have the number of the first of them, and share what is learned.
    pub family: usize,
}

/// The events that change one set of objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Kind {
    /// The first is that of the object which the robot handles, as far as the data tells.
    pub effects: Vec<Effect>,
    /// Kinds of one motion are the same to the decoder.
    pub motion: usize,
    /// The mean of the robot's columns as such an event begins.
    pub spot: Vec<f32>,
    pub events: usize,
    /// The median steps of such a skill.
    pub steps: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    pub object: usize,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// z says where the object goes. These are some of the places that it went to.
    Chosen(Vec<Vec<f32>>),
    /// Where it was says where it goes, as with a switch. Each pair is a place before and the place after.
    /// Those come first whose start the object is most often put at.
    Fixed(Vec<[Vec<f32>; 2]>),
}

/// One skill as it is to be performed.
#[derive(Clone, Debug, PartialEq)]
pub struct Intent {
    pub kind: usize,
    /// Where each object of the kind is to be.
    pub targets: Vec<Vec<f32>>,
}

impl Object {
    pub fn place_in(&self, row: &[f32]) -> Vec<f32> {
        picked(row, &self.place)
    }

    pub fn tolerance(&self) -> f32 {
        TOLERANCE * self.reach
    }

    /// Measures how far it is from one row to another, in its usual moves.
    pub fn moved(&self, from: &[f32], to: &[f32]) -> f32 {
        distance(&self.place_in(from), &self.place_in(to)) / self.reach
    }

    pub fn is_near(&self, a: &[f32], b: &[f32]) -> bool {
        distance(a, b) <= self.tolerance()
    }
}

impl Effect {
    /// A chosen outcome has none.
    pub fn pairs(&self) -> &[[Vec<f32>; 2]] {
        if let Outcome::Fixed(pairs) = &self.outcome { pairs } else { &[] }
    }
}

impl Kind {
    pub fn subject(&self) -> usize {
        self.effects[0].object
    }

    /// Only the subject's place can be chosen.
    pub fn places_seen(&self) -> Option<&[Vec<f32>]> {
        if let Outcome::Chosen(places) = &self.effects[0].outcome { Some(places) } else { None }
    }
}

impl World {
    pub fn places(&self, row: &[f32]) -> Places {
        self.objects.iter().map(|object| object.place_in(row)).collect()
    }

    /// Tells whether a skill can put this object anywhere.
    pub fn is_placed(&self, object: usize) -> bool {
        self.kinds.iter().any(|kind| kind.subject() == object && kind.places_seen().is_some())
    }

    /// Lists a column, and then any others of its object that have the same values.
    pub fn twins(&self, column: usize) -> impl Iterator<Item = usize> {
        let own = self.objects.iter().filter(move |object| object.columns.contains(&column));
        let is_twin = move |&other: &usize| {
            other != column
                && self
                    .example
                    .iter()
                    .all(|row| (row[other] - row[column]).abs() <= 2.0 * self.thresholds[column])
        };
        std::iter::once(column).chain(own.flat_map(|object| &object.columns).copied().filter(is_twin))
    }

    pub fn widest_place(&self) -> usize {
        self.objects.iter().map(|object| object.place.len()).max().unwrap_or(0)
    }

    pub fn motions(&self) -> usize {
        self.kinds.iter().map(|kind| kind.motion + 1).max().unwrap_or(0)
    }

    /// A skill is given up after twice its kind's usual time.
    pub fn patience(&self, kind: usize) -> usize {
        (2 * self.kinds[kind].steps).clamp(self.window, 1000)
    }

    /// Says where a skill takes its objects. It is `None` if one of them is nowhere that the kind was seen to take it from.
    pub fn intent(&self, kind: usize, places: &Places, chosen: &[f32]) -> Option<Intent> {
        let target = |Effect { object, outcome }: &Effect| {
            let Outcome::Fixed(pairs) = outcome else { return Some(chosen.to_vec()) };
            let place = &places[*object];
            let margin = 2.0 * self.objects[*object].tolerance();
            let apart = |[before, _]: &&[Vec<f32>; 2]| distance(before, place);
            let nearest = pairs
                .iter()
                .filter(|pair| apart(pair) <= margin)
                .min_by(|a, b| apart(a).total_cmp(&apart(b)));
            // A skill that was left half done can be taken up again.
            let is_on_the_way = |pair @ [before, after]: &&[Vec<f32>; 2]| {
                let left = distance(place, after);
                left > margin && apart(pair) + left < distance(before, after) + margin / 4.0
            };
            nearest.or_else(|| pairs.iter().find(is_on_the_way)).map(|[_, after]| after.clone())
        };
        Some(Intent { kind, targets: self.kinds[kind].effects.iter().map(target).collect::<Option<_>>()? })
    }

    pub fn after(&self, places: &Places, Intent { kind, targets }: &Intent) -> Places {
        let mut places = places.clone();
        for (effect, target) in self.kinds[*kind].effects.iter().zip(targets) {
            places[effect.object].clone_from(target);
        }
        places
    }

    pub fn name_of(&self, kind: &Kind) -> String {
        let names = kind.effects.iter().map(|effect| &self.objects[effect.object].name);
        // Those that were found have one word in common, which is said once.
        names
            .enumerate()
            .map(|(index, name)| name.strip_prefix(UNNAMED).filter(|_| index > 0).unwrap_or(name))
            .join("+")
    }

    /// Refuses a stored world whose parts do not fit each other, or a context of `width` numbers.
    pub fn check(&self, width: usize) -> Result<()> {
        let Self { objects, kinds, robot, .. } = self;
        let are_columns = |columns: &[usize]| columns.iter().all(|&column| column < width);
        let is_place = |object: usize, place: &Vec<f32>| objects[object].place.len() == place.len();
        let object_fits = |own: &Object| {
            are_columns(&own.columns)
                && are_columns(&own.place)
                && !own.place.is_empty()
                && own.reach > 0.0
                && objects.get(own.family).is_some_and(|first| first.place.len() == own.place.len())
                && [0, own.place.len()].contains(&own.hand.len())
                && own.hand.iter().all(|weights| weights.len() == robot.len() + 1)
        };
        let effect_fits = |(index, Effect { object, outcome }): (usize, &Effect)| {
            let places = match outcome {
                Outcome::Chosen(places) if index == 0 => &places[..],
                Outcome::Chosen(_) => &[],
                Outcome::Fixed(pairs) => pairs.as_flattened(),
            };
            *object < objects.len()
                && !places.is_empty()
                && places.iter().all(|place| is_place(*object, place))
        };
        let kind_fits = |kind: &Kind| {
            !kind.effects.is_empty()
                && kind.effects.iter().enumerate().all(effect_fits)
                && kind.motion < kinds.len()
                && kind.spot.len() == robot.len()
                && kind.steps <= u32::MAX as usize
        };
        let mut rewarded = self.rewarded.iter().enumerate();
        ensure!(
            [&self.mean, &self.scale, &self.thresholds]
                .into_iter()
                .chain(&self.example)
                .all(|row| row.len() == width)
                && (1..=500).contains(&self.window)
                && are_columns(robot)
                && objects.iter().all(object_fits)
                && !kinds.is_empty()
                && kinds.iter().all(kind_fits)
                && self.rewarded.len() == objects.len()
                && rewarded.all(|(object, place)| place.iter().all(|place| is_place(object, place))),
            "its objects do not fit its columns"
        );
        Ok(())
    }
}
