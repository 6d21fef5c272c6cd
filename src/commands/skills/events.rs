//! The figure of `zpolicy skills show` for skills between events.

use anyhow::Result;
use itertools::Itertools;
use zpolicy_plots::{Mark, MarkStyle, Plot, Section};
use zpolicy_skills::Description;
use zpolicy_skills::demos::Demonstrations;
use zpolicy_skills::events::{Event, Play, World, events_in};

const KINDS_DRAWN: usize = 24;
const ROWS_DRAWN: usize = 1000;

pub struct EventFigure<'a> {
    skills: &'a Description,
    world: &'a World,
    play: Play,
    pub events: Vec<Event>,
}

impl<'a> EventFigure<'a> {
    /// Without `sources`, it shows the episode that the skills keep.
    pub fn new(skills: &'a Description, world: &'a World, sources: &[Demonstrations]) -> Result<Self> {
        let episodes =
            sources.iter().flat_map(|source| source.episodes.iter().map(move |episode| (source, episode)));
        let play = if sources.is_empty() { Play::example(world) } else { Play::read(skills, episodes)? };
        Ok(Self { skills, world, events: events_in(&play, world), play })
    }

    pub fn sections(&self) -> Vec<Section> {
        vec![self.cuts(), self.kinds()]
    }

    /// Each object has a lane, in which its line rises with the distance from where it began.
    fn cuts(&self) -> Section {
        let Self { world, play, .. } = self;
        let rows = play.episodes.first().map_or(0, |rows| rows.nrows().min(ROWS_DRAWN));
        let seconds = |row: usize| row as f64 / self.skills.rate_hz;
        let ends = self.events.iter().filter(|event| event.episode == 0 && event.end < rows);
        let mut marks =
            ends.map(|event| (Mark::VerticalLine(seconds(event.end)), MarkStyle::Guide)).collect_vec();
        for (number, object) in world.objects.iter().enumerate() {
            let away = (0..rows).map(|row| object.moved(play.row(0, 0), play.row(0, row))).collect_vec();
            let furthest = away.iter().copied().fold(1.0, f32::max);
            let point = |(row, away): (usize, &f32)| {
                (seconds(row), (number + 1) as f64 + f64::from(0.8 * away / furthest))
            };
            marks.push((Mark::Line(away.iter().enumerate().map(point).collect()), MarkStyle::Series(number)));
        }
        let names = world
            .objects
            .iter()
            .zip(0..)
            .map(|(object, number)| (object.name.clone(), MarkStyle::Series(number)));
        Section {
            heading: "(a) Where the skills cut an episode: each object's distance from where it began".into(),
            plots: vec![Plot {
                x_label: "Time (s)".into(),
                y_label: "Object".into(),
                marks,
                ..Plot::default()
            }],
            columns: 1,
            legend: names.chain([("A skill ends".into(), MarkStyle::Guide)]).collect(),
        }
    }

    fn kinds(&self) -> Section {
        let world = self.world;
        let names = self.skills.context_names();
        let plots = world.kinds.iter().take(KINDS_DRAWN).map(|kind| {
            let title = format!("{} ×{}", world.name_of(kind), kind.events);
            let object = &world.objects[kind.subject()];
            let spread = |axis: &usize| world.scale[object.place[*axis]];
            let axes =
                (0..object.place.len()).sorted_by(|a, b| spread(b).total_cmp(&spread(a))).collect_vec();
            let name = |axis: usize| names[object.place[axis]].to_owned();
            let across = axes[0];
            let (labels, points) = match (kind.places_seen(), axes.get(1)) {
                (Some(places), Some(&up)) => (
                    [name(across), name(up)],
                    places.iter().map(|place| (place[across], place[up])).collect_vec(),
                ),
                (Some(places), None) => {
                    ([name(across), String::new()], places.iter().map(|place| (place[across], 0.0)).collect())
                }
                (None, _) => {
                    let pairs =
                        kind.effects[0].pairs().iter().map(|[before, after]| (before[across], after[across]));
                    ([format!("{} before", name(across)), "After".into()], pairs.collect())
                }
            };
            let [x_label, y_label] = labels;
            let dots = Mark::Dots(points.into_iter().map(|(x, y)| (x.into(), y.into())).collect());
            Plot {
                title,
                x_label,
                y_label,
                marks: vec![(dots, MarkStyle::Series(kind.subject()))],
                ..Plot::default()
            }
        });
        let which = match world.kinds.len() {
            count if count > KINDS_DRAWN => format!("{KINDS_DRAWN} of the {count} kinds"),
            _ => "Each kind".into(),
        };
        Section {
            heading: format!(
                "(b) {which} of skill, its number of events, and where it takes its first object"
            ),
            plots: plots.collect(),
            columns: world.kinds.len().min(3),
            legend: Vec::new(),
        }
    }
}
