//! The figure of `zpolicy skills show` for skills between events.

use anyhow::Result;
use itertools::Itertools;
use zpolicy_plots::{Mark, MarkStyle, Plot, Section};
use zpolicy_skills::Description;
use zpolicy_skills::demos::Demonstrations;
use zpolicy_skills::events::{Event, Play, World, events_in};

const KINDS_DRAWN: usize = 12;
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
        [self.cuts(), self.kinds(), self.places()].into_iter().filter(|own| !own.plots.is_empty()).collect()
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
                (seconds(row), number as f64 + 0.6 + f64::from(0.8 * away / furthest))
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
        let kinds = &self.world.kinds;
        let bars = kinds.iter().zip(1..).map(|(kind, number)| (number.into(), kind.events as f64));
        let changed = |object: usize| {
            let own =
                kinds.iter().positions(|kind| kind.effects.iter().any(|effect| effect.object == object));
            let dots = own.map(|kind| ((kind + 1) as f64, (object + 1) as f64));
            (Mark::Dots(dots.collect()), MarkStyle::Series(object))
        };
        let plot = |y_label: &str, marks| Plot {
            x_label: "Kind of skill".into(),
            y_label: y_label.into(),
            marks,
            ..Plot::default()
        };
        Section {
            heading:
                "(b) The objects that each kind of skill changes, and how often the pretraining data shows it"
                    .into(),
            plots: vec![
                plot("Object", (0..self.world.objects.len()).map(changed).collect()),
                plot("Events", vec![(Mark::Bars(bars.collect()), MarkStyle::Ramp(2))]),
            ],
            columns: 2,
            legend: Vec::new(),
        }
    }

    /// A place of more than two numbers shows its first two.
    fn places(&self) -> Section {
        let world = self.world;
        let names = self.skills.context_names();
        let plots = world.kinds.iter().zip(1..).filter_map(|(kind, number)| {
            let label =
                |axis| world.objects[kind.subject()].place.get(axis).map_or("", |&column| names[column]);
            let point = |place: &Vec<f32>| (place[0].into(), place.get(1).map_or(0.0, |&up| up.into()));
            Some(Plot {
                title: format!("Kind {number}: {}", world.name_of(kind)),
                x_label: label(0).into(),
                y_label: label(1).into(),
                marks: vec![(
                    Mark::Dots(kind.places_seen()?.iter().map(point).collect()),
                    MarkStyle::Series(kind.subject()),
                )],
                ..Plot::default()
            })
        });
        Section {
            heading: "(c) Kinds that put an object anywhere, and a sample of where it went".into(),
            plots: plots.take(KINDS_DRAWN).collect(),
            columns: 3,
            legend: Vec::new(),
        }
    }
}
