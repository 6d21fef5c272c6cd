//! A scene as SVG.
//!
//! Letters are outlines, so that no viewer needs the font. Each text lies unseen over its outline,
//! where it can be searched, copied and read aloud.

use tiny_skia::{PathSegment, Point};

use super::{Color, Position, Scene, Shape, Text, font, raster};
use crate::escape;

/// An `<svg>` element, which is a whole file and also fits inside an HTML page.
pub fn svg(scene: &Scene) -> String {
    let (width, height) = (number(scene.width), number(scene.height));
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}pt\" height=\"{height}pt\" \
         viewBox=\"0 0 {width} {height}\" stroke-linejoin=\"round\" \
         font-family=\"DejaVu Sans, Verdana, sans-serif\">\n\
         <rect width=\"{width}\" height=\"{height}\" fill=\"#ffffff\"/>\n{}</svg>\n",
        elements(&scene.shapes)
    )
}

fn elements(shapes: &[Shape]) -> String {
    shapes.iter().map(|shape| element(shape) + "\n").collect()
}

fn element(shape: &Shape) -> String {
    match shape {
        Shape::Line(points, pen) => {
            let dashes: Vec<String> = pen.dashes.iter().map(|&length| number(length)).collect();
            let dashes = match dashes.join(" ") {
                none if none.is_empty() => none,
                lengths => format!(" stroke-dasharray=\"{lengths}\""),
            };
            format!(
                "<polyline fill=\"none\" {} stroke-width=\"{}\"{dashes} points=\"{}\"/>",
                paint("stroke", pen.color),
                number(pen.width),
                pairs(points)
            )
        }
        Shape::Polygon(points, color) => {
            format!("<polygon {} points=\"{}\"/>", paint("fill", *color), pairs(points))
        }
        Shape::Text(text) => lettering(text),
        // An inner picture clips without an id, which could clash with another figure's in a page.
        Shape::Clipped(area, shapes) => {
            let [x, y, width, height] = [area.left, area.top, area.width(), area.height()].map(number);
            format!(
                "<svg x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{height}\" \
                 viewBox=\"{x} {y} {width} {height}\">\n{}</svg>",
                elements(shapes)
            )
        }
    }
}

fn lettering(text: &Text) -> String {
    let (x, y) = text.origin();
    let turn = if text.style.upward { " rotate(-90)" } else { "" };
    let fill = paint("fill", text.style.color);
    // The viewer's own fonts may have the letters that ours lacks.
    let outline = raster::outline(text).filter(|_| font::has_letters(&text.content));
    let (drawn, look) = match outline {
        Some(path) => {
            let steps: String = path.segments().map(step).collect();
            let length = number(font::width(&text.content, text.style.size));
            (format!("<path {fill} d=\"{steps}\"/>"), format!("fill-opacity=\"0\" textLength=\"{length}\""))
        }
        None => (String::new(), fill),
    };
    format!(
        "<g>{drawn}<text transform=\"translate({}){turn}\" font-size=\"{}\" {look}>{}</text></g>",
        pairs(&[(x, y)]),
        number(text.style.size),
        escape::markup(&text.content)
    )
}

fn step(segment: PathSegment) -> String {
    let command = |letter: char, points: &[Point]| {
        format!("{letter}{}", pairs(&points.iter().map(|point| (point.x, point.y)).collect::<Vec<_>>()))
    };
    match segment {
        PathSegment::MoveTo(to) => command('M', &[to]),
        PathSegment::LineTo(to) => command('L', &[to]),
        PathSegment::QuadTo(control, to) => command('Q', &[control, to]),
        PathSegment::CubicTo(first, second, to) => command('C', &[first, second, to]),
        PathSegment::Close => "Z".to_owned(),
    }
}

fn paint(property: &str, Color { rgb: [red, green, blue], opacity }: Color) -> String {
    let color = format!("{property}=\"#{red:02x}{green:02x}{blue:02x}\"");
    if opacity < 1.0 { format!("{color} {property}-opacity=\"{opacity}\"") } else { color }
}

fn pairs(points: &[Position]) -> String {
    points.iter().map(|&(x, y)| format!("{},{}", number(x), number(y))).collect::<Vec<_>>().join(" ")
}

fn number(value: f32) -> String {
    ((value * 100.0).round() / 100.0).to_string()
}
