use std::f32::consts::PI;
use std::ops::Range;

use ndarray::Array2;
use zpolicy_kernels::to_host;

pub use super::corpus::tests::swings;
use candle_core::Tensor;
use zpolicy_kernels::Stream;

use super::*;
use crate::demos::{Column, Demonstration, Role};
use crate::{Rebuilt, SKILLS_FORMAT};

fn small(decoder: &str, steps: usize) -> SkillsConfig {
    let sizes =
        SkillsConfig { latent: Some(3), width: 32, batch: 32, learning_rate: 0.01, ..Default::default() };
    SkillsConfig { decoder: decoder.into(), steps: Some(steps), prior_steps: steps, ..sizes }
}

fn pretrained(source: Demonstrations, config: &SkillsConfig, seed: u64) -> Skills {
    let job = Pretraining {
        sources: &[source],
        rate_hz: 10.0,
        typical_steps: 40,
        config,
        seed,
        device: &Device::Cpu,
    };
    pretrain(&job, &mut ()).unwrap().0
}

#[test]
fn every_decoder_learns_with_every_weight_and_survives_its_file() {
    let decoders = crate::DECODERS
        .iter()
        .map(|entry| entry.name)
        .filter(|name| ![crate::model::FLAT, crate::model::EVENTS].contains(name));
    for (decoder, min_length) in decoders.flat_map(|decoder| [(decoder, None), (decoder, Some(5))]) {
        let [before, after] = [0, 500].map(|steps| {
            pretrained(swings(20, 40), &SkillsConfig { min_length, ..small(decoder, steps) }, 1)
        });
        // Even an untrained flow undoes its own encoding, so it is judged by what it does at zero noise.
        let error = |skills: &Skills| {
            if !skills.coder.model.has_standard_prior() {
                return skills.description.sources[0].moving_error.unwrap();
            }
            let shown = &skills.held_out()[0];
            let z = Tensor::new(vec![vec![0_f32; skills.latent().size()]], &Device::Cpu);
            let decoded = to_host(&skills.decode(&z.unwrap(), &shown.before[10..12]).unwrap().poses).unwrap();
            let squares = decoded
                .iter()
                .zip(&shown.poses[10..])
                .map(|(found, wanted)| f64::from(found - wanted).powi(2));
            (squares.sum::<f64>() / decoded.len() as f64).sqrt()
        };
        let [from, to] = [&before, &after].map(error);
        assert!(from > 0.5 && to < 0.1, "{decoder:?}, {min_length:?}: {from} to {to}");
        for ((name, old), (_, new)) in before.parameters.iter().zip(after.parameters.iter()) {
            assert_ne!(to_host(old).unwrap(), to_host(new).unwrap(), "{name} got no gradient");
        }

        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("skills.safetensors");
        after.to_file().unwrap().write(&path, SKILLS_FORMAT).unwrap();
        let read = Skills::read(&path, &Device::Cpu).unwrap();
        let outputs = |skills: &Skills| {
            let held_out = &skills.held_out()[0];
            (
                Rebuilt::new(skills, held_out.clone()).unwrap().decoded,
                to_host(&skills.prior(&held_out.poses, None).unwrap().mode().unwrap()).unwrap(),
            )
        };
        assert_eq!((outputs(&read), &read.description), (outputs(&after), &after.description));
        assert!(outputs(&read).0.iter().all(|pose| (0.7..3.3).contains(pose)), "poses are not in radians");
    }
}

#[test]
fn still_joints_do_not_flatter_the_error_and_pca_is_exact_on_a_plane() {
    let mut source = swings(20, 40);
    source.columns.push(Column { name: "still".into(), role: Role::Joint });
    for (index, episode) in source.episodes.iter_mut().enumerate() {
        episode.values.push_column(ndarray::Array1::from_elem(40, 0.001 * index as f32).view()).unwrap();
    }
    let errors = &pretrained(source, &small("mlp", 0), 0).description.sources[0];
    let ratio = errors.moving_error.unwrap() / errors.held_out_error_rad.unwrap();
    assert!(errors.moving_columns == 2 && (ratio - 1.5f64.sqrt()).abs() < 0.01, "{errors:?}");
    assert!(errors.pca_error.unwrap() < 1e-5, "{errors:?}");
}

#[test]
fn a_closed_loop_decoder_comes_back_to_its_path() {
    let skills = pretrained(swings(20, 40), &small("closed-loop", 800), 0);
    let path = &skills.held_out()[0].poses;
    let feedback = skills.closed_loop().unwrap().unwrap();
    let z = to_host(&skills.encode(&path[2..22], &path[..2]).unwrap()).unwrap();
    let end = |push: f32| {
        let step = |pose: Vec<f32>, step| {
            let pose: Vec<_> = pose.iter().map(|value| value + if step == 3 { push } else { 0.0 }).collect();
            feedback.next_pose(&z, &pose, step).unwrap()
        };
        (0..10).fold(path[..2].to_vec(), step)
    };
    assert!((end(0.0)[0] - path[20]).abs() < 0.15 && (end(0.3)[0] - end(0.0)[0]).abs() < 0.1);
}

#[test]
fn the_prior_reads_the_observation_and_does_without_it() {
    // Each episode runs up or down, and only the observation tells which.
    let mut source = swings(40, 20);
    source.columns[1] = Column { name: "way".into(), role: Role::Observation };
    for (index, episode) in source.episodes.iter_mut().enumerate() {
        let way = if index % 2 == 0 { 1.0 } else { -1.0 };
        episode.values =
            Array2::from_shape_fn((20, 2), |(row, column)| way * [0.1 * row as f32 - 1.0, 1.0][column]);
    }
    let skills = pretrained(source, &small("mlp", 600), 0);
    let last_pose = |way: Option<&[f32]>| {
        let prior = skills.prior(&[0.0], way).unwrap();
        to_host(&skills.decode(&prior.mode().unwrap(), &[0.0]).unwrap().poses).unwrap()[9]
    };
    let found = [Some(&[1.0][..]), Some(&[-1.0]), None].map(last_pose);
    assert!(found[0] > 0.6 && found[1] < -0.6 && found[2].abs() < 0.5, "{found:?}");
}

/// Episodes of six strokes in four joints. Each stroke is one of five curves, of a drawn length
/// and size, and they join without a pause. Also returns the rows at which later strokes begin.
fn strokes(episodes: usize, stream: &mut Stream) -> (Demonstrations, Vec<Vec<usize>>) {
    let mut shapes = Stream::new(0, "strokes", 0);
    let curves: Vec<_> = (0..5).map(|_| shapes.normals(8)).collect();
    let mut source = swings(0, 0);
    let mut boundaries = Vec::new();
    source.columns = (0..4).map(|joint| Column { name: format!("j{joint}"), role: Role::Joint }).collect();
    for index in 0..episodes {
        let mut pose = stream.normals(4);
        let mut values = Vec::new();
        let mut ends = Vec::new();
        let mut kind = stream.below(5);
        for _ in 0..6 {
            kind = (kind + 1 + stream.below(4)) % 5;
            let length = 7 + stream.below(9);
            let size = 0.5 + stream.symmetric(0.1);
            let start = pose.clone();
            for time in (1..=length).map(|step| step as f32 / length as f32) {
                let (line, bow) = curves[kind].split_at(4);
                pose = (0..4)
                    .map(|j| start[j] + size * (line[j] * time + 0.4 * bow[j] * (PI * time).sin()))
                    .collect();
                values.extend(pose.iter().map(|value| value + 0.01 * stream.normal()));
            }
            ends.push(values.len() / 4);
        }
        let rows = ends.pop().unwrap();
        let times = (0..rows).map(|row| row as f64 / 10.0).collect();
        let values = Array2::from_shape_vec((rows, 4), values);
        source.episodes.push(Demonstration {
            name: format!("demo_{index}"),
            times,
            values: values.unwrap(),
            ..Default::default()
        });
        boundaries.push(ends);
    }
    (source, boundaries)
}

/// Returns the F1 of the cuts within two steps and the mean error of the stop's length, on new episodes.
fn judge_cuts(skills: &Skills, stream: &mut Stream) -> (f64, f64) {
    let (source, truth) = strokes(40, stream);
    let [mut hits, mut found, mut skills_cut, mut slips] = [0; 4];
    for (episode, truth) in source.episodes.iter().zip(&truth) {
        let poses = episode.values.as_slice().unwrap();
        let stretch = crate::StretchReader::new(&source, &source.columns, &[])
            .unwrap()
            .read(episode, 0..episode.rows());
        let spans = Rebuilt::new(skills, stretch.clone()).unwrap().spans;
        // True boundaries are 7 apart, so no cut can be counted for two.
        hits +=
            truth.iter().filter(|&&row| spans[1..].iter().any(|span| span.start.abs_diff(row) <= 2)).count();
        let before: Vec<_> =
            spans.iter().flat_map(|span| &poses[4 * span.start.saturating_sub(1)..][..4]).copied().collect();
        let lengths =
            skills.decode(&skills.encode_spans(&stretch, &spans).unwrap(), &before).unwrap().lengths;
        slips += spans.iter().zip(lengths).map(|(span, length)| span.len().abs_diff(length)).sum::<usize>();
        (found, skills_cut) = (found + spans.len() - 1, skills_cut + spans.len());
    }
    (2.0 * hits as f64 / (found + truth.concat().len()) as f64, slips as f64 / skills_cut as f64)
}

#[test]
fn pretraining_finds_where_known_primitives_begin_and_end() {
    let seeds = std::env::var("BOUNDARY_SEEDS").map_or(1, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut stream = Stream::new(seed, "episodes", 0);
        let source = strokes(100, &mut stream).0;
        let [before, after] = [Some(0), SkillsConfig::default().steps].map(|steps| {
            let config = SkillsConfig {
                length: Some(20),
                min_length: Some(4),
                steps,
                prior_steps: 0,
                ..Default::default()
            };
            judge_cuts(&pretrained(source.clone(), &config, seed), &mut Stream::new(seed, "new episodes", 0))
        });
        println!(
            "seed {seed}: F1 and the stop's error in steps are {before:.2?} before, and {after:.2?} after"
        );
        assert!(before.0 < 0.6 && after.0 >= 0.8 && after.1 < 1.5);
    }
}

/// Episodes of straight strokes. The shoulder rises for 5 rows or falls for 9, and the elbow turns back each time.
/// Also returns the strokes' rows, counted through all the episodes.
fn zigzags(episodes: usize, stream: &mut Stream) -> (Demonstrations, Vec<Range<usize>>) {
    let mut source = swings(episodes, 0);
    let mut spans: Vec<Range<usize>> = Vec::new();
    for episode in &mut source.episodes {
        let mut pose = stream.normals(2);
        let mut values = Vec::new();
        for elbow in [0.1, -0.1].repeat(4) {
            let (rows, shoulder) = [(5, 0.1), (9, -0.05)][stream.below(2)];
            let start = spans.last().map_or(0, |span| span.end);
            spans.push(start..start + rows);
            for _ in 0..rows {
                pose = vec![pose[0] + shoulder, pose[1] + elbow];
                values.extend(&pose);
            }
        }
        episode.values = Array2::from_shape_vec((values.len() / 2, 2), values).unwrap();
        episode.times = (0..episode.values.nrows()).map(|row| row as f64 / 10.0).collect();
    }
    (source, spans)
}

/// Returns how far the cuts' ends are from the strokes' in a new episode, and the stop's lengths from theirs, as means
/// in rows.
fn judge_zigzags(skills: &Skills, stream: &mut Stream) -> (f32, f32) {
    let (source, strokes) = zigzags(1, stream);
    let episode = &source.episodes[0];
    let shown = skills.description.reader(&source).unwrap().read(episode, 0..episode.rows());
    let cuts = skills.cut(&shown, 0, 1).unwrap();
    let missed = |stroke: &Range<usize>| cuts.iter().map(|cut| cut.end.abs_diff(stroke.end)).min().unwrap();
    let before: Vec<_> =
        strokes.iter().flat_map(|span| &shown.before[2 * span.start..][..2]).copied().collect();
    let lengths = skills.decode(&skills.encode_spans(&shown, &strokes).unwrap(), &before).unwrap().lengths;
    let slips = strokes.iter().zip(lengths).map(|(stroke, length)| stroke.len().abs_diff(length));
    let count = strokes.len() as f32;
    (strokes.iter().map(missed).sum::<usize>() as f32 / count, slips.sum::<usize>() as f32 / count)
}

#[test]
fn every_decoder_learns_to_stop_where_given_strokes_end() {
    for entry in crate::DECODERS
        .iter()
        .filter(|entry| ![crate::model::FLAT, crate::model::EVENTS].contains(&entry.name))
    {
        let stream = &mut Stream::new(2, "zigzags", 0);
        let (source, strokes) = zigzags(20, stream);
        let config = SkillsConfig { min_length: Some(3), ..small(entry.name, 0) };
        let skills = pretrained(source.clone(), &config, 0);
        let sources = [source];
        let poses = &Corpus::new(&sources, &config, 0).unwrap().poses;
        let stage = Stage { name: "test", data: String::new(), steps: 300, learning_rate: 0.01 };
        descend(&stage, &skills.parameters, stream, &mut (), |_, stream| {
            let spans = &Vec::from_iter((0..32).map(|_| strokes[stream.below(strokes.len())].clone()));
            let segments = poses.cut(spans, config.length(), &Device::Cpu)?;
            skills
                .coder
                .loss(&SegmentBatch { segments, spans, poses, found_count: 32, kl_weight: 0.003 }, stream)
        })
        .unwrap();
        let (_, slip) = judge_zigzags(&skills, stream);
        assert!(slip < 0.3, "{}: {slip}", entry.name);
    }
}

#[test]
fn a_decoder_that_is_not_variational_finds_strokes_through_its_cutter() {
    for decoder in ["flow", "vq"] {
        let stream = &mut Stream::new(2, "zigzags", 0);
        let config = SkillsConfig { min_length: Some(3), prior_steps: 0, ..small(decoder, 800) };
        let trained = pretrained(zigzags(20, stream).0, &config, 2);
        let skills = Skills::from_file(&trained.to_file().unwrap(), &Device::Cpu).unwrap();
        let (miss, slip) = judge_zigzags(&skills, stream);
        assert!(miss < 0.5 && slip < 0.5, "{decoder}: {miss} and {slip}");
    }
}

/// Each episode is told to move a joint up or down from where it is, and only the observation tells which.
/// The joint itself lags far behind its targets.
fn commanded() -> Demonstrations {
    let target = Column { name: "elbow".into(), role: Role::Joint };
    let sign = |index: usize| index as f32 % 2.0 * 2.0 - 1.0;
    let episode = |index: usize| {
        let value = |(row, column): (usize, usize)| match column {
            0 => sign(index) * (0.02 * row as f32 + 0.5),
            1 => sign(index) * 0.02 * row as f32,
            _ => sign(index),
        };
        let times = (0..30).map(|row| f64::from(row) / 10.0).collect();
        let values = Array2::from_shape_fn((30, 3), value);
        Demonstration { name: format!("demo_{index}"), times, values, ..Default::default() }
    };
    Demonstrations {
        columns: vec![
            target.clone(),
            target.measured(),
            Column { name: "cue".into(), role: Role::Observation },
        ],
        episodes: (0..20).map(episode).collect(),
        ..Demonstrations::default()
    }
}

#[test]
fn every_decoder_can_read_the_observation_and_writes_targets_from_the_measured_pose() {
    for decoder in ["mlp", "lstm", "dmp", "closed-loop"] {
        let config =
            SkillsConfig { condition: Some(Condition::Observation), kl_weight: 1.0, ..small(decoder, 400) };
        let trained = pretrained(commanded(), &config, 0);
        let skills = Skills::from_file(&trained.to_file().unwrap(), &Device::Cpu).unwrap();
        let z = Tensor::zeros((1, config.latent.unwrap()), candle_core::DType::F32, &Device::Cpu).unwrap();
        for sign in [-1.0, 1.0] {
            let targets = to_host(&skills.decode(&z, &[0.0, sign]).unwrap().poses).unwrap();
            // A spring starts at rest, so it takes some steps to get ahead of the pose.
            let early = targets[if decoder == "dmp" { 3 } else { 0 }];
            assert!((0.25..0.8).contains(&(sign * early)), "{decoder:?}: {targets:?}");
        }
        let kept = &skills.held_out()[0];
        assert!(kept.before[0].abs() < 1e-5 && (kept.poses[0] - 0.5 * kept.before[1]).abs() < 1e-5);
    }
}
