//! Where skills lie in the latent space, and what each latent does.

use anyhow::Result;
use candle_core::Tensor;
use itertools::Itertools;
use zpolicy_kernels::{Latent, Stream, to_host};

use super::Rebuilt;
use crate::Skills;
use crate::measures::{evenly, range, root_mean_square};

/// The values of a swept latent, in its deviations.
pub const SWEEP: [f32; 5] = [-2.0, -1.0, 0.0, 1.0, 2.0];
/// About how many skills are mapped.
const POINTS: usize = 600;
const SKILLS_SWEPT: usize = 32;
/// A latent counts as used if its effect is over this share of the largest.
const USED_SHARE: f64 = 0.05;

pub struct Latents {
    /// The z of skills in the data, or without data of draws from N(0, I). Each comes with a rank
    /// from 0 to 1: of its time in its stretch, or of how far the drawn skill moves.
    pub points: Vec<(Vec<f32>, f32)>,
    /// Without data, the sampled skills in order of increasing motion, each [steps × columns].
    pub draws: Vec<Vec<f32>>,
    /// One sweep for each latent, the most used first.
    pub sweeps: Vec<Traversal>,
    /// Discrete skills have these in place of sweeps, in the order of their numbers.
    pub codes: Vec<Code>,
}

pub struct Code {
    /// The share of the data's skills that it encodes.
    pub share: f64,
    /// [steps × columns]: what it does where the data first uses it, or else in the mean context.
    pub path: Vec<f32>,
}

/// One latent is moved in several skills. The paths are of the one whose effect is nearest the whole's.
pub struct Traversal {
    pub latent: usize,
    /// How far one deviation moves the poses: a root mean square, in the columns' deviations.
    pub effect: f64,
    /// The column that the latent moves most.
    pub column: usize,
    pub is_used: bool,
    /// That column at each step, for each value of [`SWEEP`].
    pub paths: Vec<Vec<f32>>,
}

impl Latents {
    pub(super) fn new(skills: &Skills, data: &[Rebuilt], seed: u64) -> Result<Self> {
        let size = skills.description.architecture.latent;
        let usual = skills.description.usual_context();

        let (mut points, starts) = encoded(skills, data)?;
        let mut draws = Vec::new();
        if let Latent::Code(count) = skills.latent() {
            let code = |number: usize| {
                let mut uses = points.iter().zip(&starts).filter(|((z, _), _)| z[number] == 1.0).peekable();
                let z = (0..count).map(|other| f32::from(other == number)).collect_vec();
                let path = decode(skills, &z, uses.peek().map_or(&usual, |(_, context)| context))?.remove(0);
                anyhow::Ok(Code { share: uses.count() as f64 / points.len().max(1) as f64, path })
            };
            let codes: Vec<_> = (0..count).map(code).try_collect()?;
            draws.extend(codes.iter().map(|code| code.path.clone()));
            return Ok(Self { points, draws, sweeps: Vec::new(), codes });
        }
        if data.is_empty() {
            (points, draws) = drawn(skills, seed)?;
        }
        let deviation_of = |latent: usize| {
            let values = points.iter().map(|(z, _)| z[latent]);
            let mean = values.clone().sum::<f32>() / points.len() as f32;
            root_mean_square(values.map(|value| value - mean)) as f32
        };
        // The mean z, at the mean pose, may be like no skill in the data.
        let mut bases = evenly(points.iter().map(|point| &point.0[..]).zip(starts), SKILLS_SWEPT);
        let origin = vec![0.0; size];
        if bases.is_empty() {
            bases.push((&origin, &usual));
        }
        let mut sweeps = Vec::new();
        for latent in 0..size {
            let deviation = if data.is_empty() { 1.0 } else { deviation_of(latent) };
            let mut tried: Vec<_> =
                bases.iter().map(|&base| sweep(skills, base, latent, deviation)).try_collect()?;
            let effect = root_mean_square(tried.iter().map(|sweep| sweep.effect as f32));
            tried.sort_by(|a, b| (a.effect - effect).abs().total_cmp(&(b.effect - effect).abs()));
            sweeps.push(Traversal { effect, ..tried.swap_remove(0) });
        }
        sweeps.sort_by(|a, b| b.effect.total_cmp(&a.effect));
        let least = USED_SHARE * sweeps[0].effect;
        sweeps.iter_mut().for_each(|sweep| sweep.is_used = sweep.effect > least);
        Ok(Self { points, draws, sweeps, codes: Vec::new() })
    }
}

type Points = Vec<(Vec<f32>, f32)>;

/// Skills of one length may begin at any row, and the others where they were found. Also returns
/// the context of each.
fn encoded<'a>(skills: &Skills, data: &'a [Rebuilt]) -> Result<(Points, Vec<&'a [f32]>)> {
    let architecture = &skills.description.architecture;
    let width = skills.description.columns.len();
    let stride = data.iter().map(|stretch| stretch.truth.poses.len() / width).sum::<usize>().div_ceil(POINTS);
    let mut points = Vec::new();
    let mut starts = Vec::new();
    for stretch in data {
        let rows = stretch.truth.poses.len() / width;
        let length = architecture.length;
        let spans = match architecture.min_length {
            Some(_) => stretch.spans.clone(),
            None => (0..=rows - length).step_by(stride).map(|start| start..start + length).collect(),
        };
        let ranks = spans.iter().map(|span| span.start as f32 / (spans[spans.len() - 1].start + 1) as f32);
        points.extend(skills.encode_spans(&stretch.truth, &spans)?.to_vec2()?.into_iter().zip(ranks));
        let context = skills.description.context();
        starts.extend(spans.iter().map(|span| &stretch.truth.before[span.start * context..][..context]));
    }
    Ok((points, starts))
}

fn drawn(skills: &Skills, seed: u64) -> Result<(Points, Vec<Vec<f32>>)> {
    let size = skills.description.architecture.latent;
    let width = skills.description.columns.len();
    let z = Stream::new(seed, "survey", 0).normals(POINTS * size);
    let travel = |path: &[f32]| (0..width).map(|column| range(path, width, column)).sum::<f32>();
    let ranked = z
        .chunks(size)
        .zip(decode(skills, &z, &skills.description.usual_context())?)
        .sorted_by(|a, b| travel(&a.1).total_cmp(&travel(&b.1)))
        .enumerate()
        .map(|(rank, (z, path))| ((z.to_vec(), rank as f32 / POINTS as f32), path));
    Ok(ranked.unzip())
}

/// Decodes [skills × latent] to [steps × columns] for each skill, from the context `before`.
fn decode(skills: &Skills, z: &[f32], before: &[f32]) -> Result<Vec<Vec<f32>>> {
    let count = z.len() / skills.description.architecture.latent;
    let decoded =
        skills.decode(&Tensor::from_slice(z, (count, ()), skills.device())?, &before.repeat(count))?;
    let poses = to_host(&decoded.poses)?;
    let width = skills.description.columns.len();
    let paths = poses.chunks(poses.len() / count).zip(decoded.lengths);
    Ok(paths.map(|(poses, steps)| poses[..steps * width].to_vec()).collect())
}

fn sweep(
    skills: &Skills,
    (centre, before): (&[f32], &[f32]),
    latent: usize,
    deviation: f32,
) -> Result<Traversal> {
    let scale = &skills.description.scale;
    let mut z = centre.repeat(SWEEP.len());
    z.chunks_mut(centre.len()).zip(SWEEP).for_each(|(z, value)| z[latent] += value * deviation);
    let paths = decode(skills, &z, before)?;
    let paths_of =
        |column: usize| paths.iter().map(move |path| path.iter().copied().skip(column).step_by(scale.len()));
    let effect_on = |column: usize| {
        let pairs = paths_of(column).tuple_windows().flat_map(|(from, to)| from.zip(to));
        root_mean_square(pairs.map(|(from, to)| (to - from) / scale[column]))
    };
    let effects = (0..scale.len()).map(effect_on).collect_vec();
    let column = effects.iter().copied().position_max_by(f64::total_cmp).unwrap_or(0);
    Ok(Traversal {
        latent,
        effect: root_mean_square(effects.iter().map(|&effect| effect as f32)),
        column,
        is_used: true,
        paths: paths_of(column).map(Vec::from_iter).collect(),
    })
}
