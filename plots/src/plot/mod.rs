//! Plots runs into files of any of the formats.

mod run_curve;

use std::path::PathBuf;

use anyhow::{Context, Result};
use itertools::Itertools;
use serde_json::Value;
use zpolicy_files::{cannot_write, write_atomically};

use crate::curves::Curves;
use crate::curves::options::{CurveOptions, FigureOptions};
use crate::figure::layout::Figure;
use crate::output::{Table, check_not_input, check_output};
use crate::render::Image;
use crate::runs::{RunLocation, discover, names};
pub use run_curve::draw_run_curve;

const FORMATS: [&str; 6] = ["png", "svg", "pdf", "csv", "md", "tex"];
const PRINT_DOTS_PER_INCH: u16 = 300;

/// Writes each of `outputs` in the format of its extension. Bad input leaves all of them untouched.
/// Returns a summary of each curve, and the final scores as Markdown.
///
/// `warnings` are gathered even if it fails, since they often say why.
pub fn plot(
    curves: &CurveOptions,
    figure: &FigureOptions,
    outputs: &[PathBuf],
    warnings: &mut Vec<String>,
) -> Result<(Value, String)> {
    let locations = locate(&curves.paths, outputs, warnings)?;
    let request = curves.request(&locations, names::STEPS, &[names::RETURN]);
    let curves = Curves::read(&locations, request, curves, warnings)?;
    let scores = curves.scores();
    let forms = Forms {
        table: &scores,
        csv: &|| curves.csv(),
        figure: &|warnings| curves.figure(figure, warnings),
        dots_per_inch: figure.dots_per_inch,
    };
    forms.write(outputs, warnings)?;
    Ok((curves.summary(), scores.markdown()))
}

/// Finds the runs, and refuses outputs that cannot be written or would replace their files.
pub fn locate(
    paths: &[PathBuf],
    outputs: &[PathBuf],
    warnings: &mut Vec<String>,
) -> Result<Vec<RunLocation>> {
    outputs.iter().try_for_each(|path| check_output(path, &FORMATS).map(drop))?;
    let locations = discover(paths, warnings)?;
    for output in outputs {
        check_not_input(output, locations.iter().flat_map(|location| &location.files))?;
    }
    Ok(locations)
}

/// One result as a table, as numbers and as a figure.
pub struct Forms<'a> {
    pub table: &'a Table,
    pub csv: &'a dyn Fn() -> Result<Vec<u8>>,
    pub figure: &'a dyn Fn(&mut Vec<String>) -> Result<Figure>,
    pub dots_per_inch: Option<u16>,
}

impl Forms<'_> {
    pub fn write(&self, outputs: &[PathBuf], warnings: &mut Vec<String>) -> Result<()> {
        let formats: Vec<_> = outputs.iter().map(|path| check_output(path, &FORMATS)).try_collect()?;
        let is_drawn = formats.iter().any(|format| Image::FORMATS.contains(format));
        let image = is_drawn.then(|| (self.figure)(warnings)?.draw()).transpose()?;
        let mut files = Vec::new();
        for (output, format) in outputs.iter().zip(formats) {
            if let ("png" | "pdf", Some(text)) = (format, image.as_ref().and_then(Image::unprintable_text)) {
                warnings.push(format!(
                    "{}: the built-in font lacks letters of {text:?}; give another --label, or write SVG",
                    output.display()
                ));
            }
            let bytes = match (format, &image) {
                ("md", _) => Ok(self.table.markdown().into()),
                ("tex", _) => Ok(self.table.latex().into()),
                ("csv", _) | (_, None) => (self.csv)(),
                (_, Some(image)) => {
                    image.encode(format, self.dots_per_inch.unwrap_or(PRINT_DOTS_PER_INCH).into())
                }
            };
            files.push(bytes.with_context(|| cannot_write(output))?);
        }
        outputs.iter().zip(files).try_for_each(|(output, bytes)| write_atomically(output, &bytes))
    }
}
