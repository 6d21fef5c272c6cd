//! Plots runs into files of any of the formats.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::curves::Curves;
use crate::options::{CurveOptions, FigureOptions};
use crate::output::{check_not_input, check_output, write_atomically};
use crate::runs::{Place, discover};
use crate::scene::{Scene, pdf, raster, svg};

const FORMATS: [&str; 6] = ["png", "svg", "pdf", "csv", "md", "tex"];
const PRINT_DOTS_PER_INCH: u16 = 300;
const MOST_MEGAPIXELS: f32 = 100.0;

/// What a plot found.
pub struct Plotted {
    /// Each curve's group, points, last value and scores.
    pub summary: Value,
    /// The final scores, as Markdown.
    pub table: String,
}

/// Writes each of `outputs` in the format of its extension. Bad input leaves all of them untouched.
///
/// `warnings` are gathered even if it fails, since they often say why.
pub fn plot(
    curves: &CurveOptions,
    figure: &FigureOptions,
    outputs: &[PathBuf],
    warnings: &mut Vec<String>,
) -> Result<Plotted> {
    let formats = outputs.iter().map(|path| check_output(path, &FORMATS)).collect::<Result<Vec<_>>>()?;
    let places = discover(&curves.paths, warnings)?;
    for output in outputs {
        check_not_input(output, places.iter().flat_map(Place::files))?;
    }
    let curves = Curves::read(&places, curves, warnings)?;
    let scores = curves.scores();

    let is_drawn = formats.iter().any(|format| matches!(*format, "png" | "svg" | "pdf"));
    let scene = is_drawn.then(|| curves.figure(figure, warnings)?.scene()).transpose()?;
    let mut files = Vec::new();
    for (output, format) in outputs.iter().zip(formats) {
        if let ("png" | "pdf", Some(text)) = (format, scene.iter().flat_map(Scene::unprintable_texts).next())
        {
            warnings.push(format!(
                "{}: the built-in font lacks letters of {text:?}; give another --label, or write SVG",
                output.display()
            ));
        }
        let bytes = match (format, &scene) {
            ("png", Some(scene)) => png(scene, figure.dots_per_inch.unwrap_or(PRINT_DOTS_PER_INCH)),
            ("svg", Some(scene)) => Ok(svg::svg(scene).into_bytes()),
            ("pdf", Some(scene)) => pdf::pdf(scene),
            ("md", _) => Ok(scores.markdown().into_bytes()),
            ("tex", _) => Ok(scores.latex().into_bytes()),
            _ => curves.csv(),
        };
        files.push(bytes.with_context(|| format!("cannot write {}", output.display()))?);
    }
    outputs.iter().zip(files).try_for_each(|(output, bytes)| write_atomically(output, &bytes))?;
    Ok(Plotted { summary: curves.summary(), table: scores.markdown() })
}

fn png(scene: &Scene, dots_per_inch: u16) -> Result<Vec<u8>> {
    let dots = f32::from(dots_per_inch);
    ensure!(dots >= 30.0, "--dpi must be 30 or more");
    let megapixels = scene.width * scene.height * (dots / 72.0).powi(2) / 1e6;
    ensure!(
        megapixels <= MOST_MEGAPIXELS,
        "it would have {megapixels:.0} megapixels, over {MOST_MEGAPIXELS}; lower --dpi or --size"
    );
    raster::png(scene, dots)
}
