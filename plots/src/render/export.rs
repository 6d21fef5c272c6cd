//! A finished drawing as SVG, PDF, PNG or the pixels of a video frame.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, anyhow, ensure};
use resvg::tiny_skia::{Color, Pixmap, Transform};
use resvg::usvg::roxmltree::{Document, Node};
use resvg::usvg::{Indent, Options, Tree, WriteOptions, fontdb};
use zpolicy_files::{cannot_write, write_atomically};

use super::font;
use crate::output::check_output;

const MOST_MEGAPIXELS: f32 = 100.0;

/// Knows only the built-in font, so that a figure is the same on every machine.
static OPTIONS: LazyLock<Options> = LazyLock::new(|| {
    let mut options = Options { dpi: 72.0, ..Options::default() };
    options.fontdb_mut().load_font_source(fontdb::Source::Binary(Arc::new(dejavu::sans::regular())));
    options
});

/// One picture of a video.
#[derive(Clone)]
pub struct Frame {
    pub width: usize,
    pub height: usize,
    /// Red, green and blue bytes, in rows from the top.
    pub pixels: Vec<u8>,
}

pub struct Image {
    pub width: f32,
    pub height: f32,
    /// The SVG that plotters wrote, whose text needs the font.
    pub(super) source: String,
}

impl Image {
    pub const FORMATS: [&str; 3] = ["png", "svg", "pdf"];

    /// Writes the format of the path's extension, at a resolution for the screen.
    pub fn write(&self, path: &Path) -> Result<()> {
        let bytes = self.encode(check_output(path, &Self::FORMATS)?, 216.0);
        write_atomically(path, &bytes.with_context(|| cannot_write(path))?)
    }

    pub fn encode(&self, format: &str, dots_per_inch: f32) -> Result<Vec<u8>> {
        match format {
            "png" => self.png(dots_per_inch),
            "svg" => self.svg().map(String::into_bytes),
            _ => self.pdf(),
        }
    }

    /// An `<svg>` element, which is a whole file and also fits inside an HTML page.
    ///
    /// Letters are outlines, so that no viewer needs the font. Each text lies unseen with its outline, where
    /// it can be searched and copied. One that our font cannot write stays visible, in the viewer's fonts.
    pub fn svg(&self) -> Result<String> {
        let document = Document::parse(&self.source)?;
        let mut svg = String::new();
        let mut copied = 0;
        let mut lettering = self.source.lines().next().unwrap_or_default().to_owned();
        for node in texts(&document).filter(|node| font::has_letters(content(*node))) {
            let element = &self.source[node.range()];
            svg.extend([&self.source[copied..node.range().start], "<g fill-opacity=\"0\">", element, "</g>"]);
            lettering += element;
            copied = node.range().end;
        }
        // Read at one dot to the unit of the view box, the outlines come back in the page's coordinates.
        let options =
            Options { dpi: super::units(72.0) as f32, fontdb: OPTIONS.fontdb.clone(), ..Options::default() };
        let compact =
            WriteOptions { coordinates_precision: 0, indent: Indent::None, ..WriteOptions::default() };
        let outlines = Tree::from_str(&(lettering + "</svg>"), &options)?.to_string(&compact);
        svg.extend([self.source[copied..].trim_end().strip_suffix("</svg>").unwrap_or_default(), &outlines]);
        Ok(svg + "\n</svg>\n")
    }

    fn pdf(&self) -> Result<Vec<u8>> {
        let mut bytes = svg2pdf::to_pdf(&self.tree()?, Default::default(), Default::default())
            .map_err(|error| anyhow!("{error}"))?;
        // The file needs no later version, and pdfTeX warns of a figure that claims one.
        bytes[..8].copy_from_slice(b"%PDF-1.5");
        Ok(with_sorted_resources(&bytes))
    }

    /// Resvg's own PNG would not record the resolution, which a document needs to show it at its true size.
    fn png(&self, dots_per_inch: f32) -> Result<Vec<u8>> {
        ensure!(dots_per_inch >= 30.0, "--dpi must be 30 or more");
        let scale = dots_per_inch / 72.0;
        let megapixels = self.width * self.height * scale.powi(2) / 1e6;
        ensure!(
            megapixels <= MOST_MEGAPIXELS,
            "it would have {megapixels:.0} megapixels, over {MOST_MEGAPIXELS}; lower --dpi or --size"
        );
        let frame = self.pixels(scale)?;
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, frame.width as u32, frame.height as u32);
        let per_metre = (dots_per_inch / 0.0254).round() as u32;
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Default);
        encoder.set_adaptive_filter(png::AdaptiveFilterType::Adaptive);
        encoder.set_pixel_dims(Some(png::PixelDimensions {
            xppu: per_metre,
            yppu: per_metre,
            unit: png::Unit::Meter,
        }));
        encoder.write_header()?.write_image_data(&frame.pixels)?;
        Ok(bytes)
    }

    /// Draws the image with `scale` pixels to a point.
    pub fn pixels(&self, scale: f32) -> Result<Frame> {
        let [width, height] =
            [self.width, self.height].map(|length| (length * scale).round().max(1.0) as u32);
        let mut pixmap = Pixmap::new(width, height).context("the picture is too large")?;
        pixmap.fill(Color::WHITE);
        resvg::render(&self.tree()?, Transform::from_scale(scale, scale), &mut pixmap.as_mut());
        let pixels = pixmap.data().chunks_exact(4).flat_map(|pixel| [pixel[0], pixel[1], pixel[2]]).collect();
        Ok(Frame { width: width as usize, height: height as usize, pixels })
    }

    /// The first text that holds a letter which the built-in font lacks.
    pub fn unprintable_text(&self) -> Option<String> {
        let document = Document::parse(&self.source).ok()?;
        texts(&document).map(content).find(|text| !font::has_letters(text)).map(str::to_owned)
    }

    fn tree(&self) -> Result<Tree> {
        Ok(Tree::from_str(&self.source, &OPTIONS)?)
    }
}

/// Svg2pdf lists graphics states and groups in a hash map's order, so no two files would be alike. Sorting
/// the lines of each list moves no object, which keeps the file's offsets right.
fn with_sorted_resources(pdf: &[u8]) -> Vec<u8> {
    let is_resource = |line: &[u8]| {
        matches!(line.trim_ascii_start().first_chunk(), Some(b"/gs" | b"/xo")) && line.ends_with(b" 0 R\n")
    };
    let mut lines = Vec::from_iter(pdf.split_inclusive(|&byte| byte == b'\n'));
    lines.chunk_by_mut(|a, b| is_resource(a) && is_resource(b)).for_each(|list| list.sort_unstable());
    lines.concat()
}

fn texts<'a>(document: &'a Document) -> impl Iterator<Item = Node<'a, 'a>> {
    document.descendants().filter(|node| node.has_tag_name("text"))
}

fn content<'a>(text: Node<'a, '_>) -> &'a str {
    text.text().unwrap_or_default().trim()
}
