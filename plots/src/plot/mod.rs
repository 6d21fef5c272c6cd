//! Plots runs into files of any of the formats.

mod run_curve;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::curves::Curves;
use crate::curves::options::{CurveOptions, FigureOptions};
use crate::output::{check_not_input, check_output, write_atomically};
use crate::render::Image;
use crate::runs::{RunLocation, discover};
pub use run_curve::draw_run_curve;

const FORMATS: [&str; 6] = ["png", "svg", "pdf", "csv", "md", "tex"];
const PRINT_DOTS_PER_INCH: u16 = 300;
const MOST_MEGAPIXELS: f32 = 100.0;

pub struct PlotSummary {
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
) -> Result<PlotSummary> {
    let formats = outputs.iter().map(|path| check_output(path, &FORMATS)).collect::<Result<Vec<_>>>()?;
    let locations = discover(&curves.paths, warnings)?;
    for output in outputs {
        check_not_input(output, locations.iter().flat_map(RunLocation::files))?;
    }
    let curves = Curves::read(&locations, curves, warnings)?;
    let scores = curves.scores();

    let is_drawn = formats.iter().any(|format| matches!(*format, "png" | "svg" | "pdf"));
    let image = is_drawn.then(|| curves.figure(figure, warnings)?.draw()).transpose()?;
    let mut files = Vec::new();
    for (output, format) in outputs.iter().zip(formats) {
        if let ("png" | "pdf", Some(text)) = (format, image.as_ref().and_then(Image::unprintable_text)) {
            warnings.push(format!(
                "{}: the built-in font lacks letters of {text:?}; give another --label, or write SVG",
                output.display()
            ));
        }
        let bytes = match (format, &image) {
            ("png", Some(image)) => png(image, figure.dots_per_inch.unwrap_or(PRINT_DOTS_PER_INCH)),
            ("svg", Some(image)) => image.svg().map(String::into_bytes),
            ("pdf", Some(image)) => image.pdf(),
            ("md", _) => Ok(scores.markdown().into_bytes()),
            ("tex", _) => Ok(scores.latex().into_bytes()),
            _ => curves.csv(),
        };
        files.push(bytes.with_context(|| format!("cannot write {}", output.display()))?);
    }
    outputs.iter().zip(files).try_for_each(|(output, bytes)| write_atomically(output, &bytes))?;
    Ok(PlotSummary { summary: curves.summary(), table: scores.markdown() })
}

fn png(image: &Image, dots_per_inch: u16) -> Result<Vec<u8>> {
    let dots = f32::from(dots_per_inch);
    ensure!(dots >= 30.0, "--dpi must be 30 or more");
    let megapixels = image.width * image.height * (dots / 72.0).powi(2) / 1e6;
    ensure!(
        megapixels <= MOST_MEGAPIXELS,
        "it would have {megapixels:.0} megapixels, over {MOST_MEGAPIXELS}; lower --dpi or --size"
    );
    image.png(dots)
}
