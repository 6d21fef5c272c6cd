//! The written figures and tables.

use std::io::Cursor;

use zpolicy_plots::{Mark, MarkStyle, Plot, Section, Table, write_chart};

use crate::support::{Study, assert_says, figure};

const AWKWARD: &str = "=a<b> & c_d 5%";

fn study() -> Study {
    let study = Study::new();
    study.add_run("seed_0", "", &[1.0, 20.0, 300.0]);
    study.add_run("seed_1", "", &[3.0, 40.0, 500.0]);
    study
}

fn svg_texts(study: &mut Study) -> Vec<String> {
    let svg = study.text("svg");
    let document = roxmltree::Document::parse(&svg).unwrap();
    let texts = document.descendants().filter(|node| node.has_tag_name("text"));
    texts.map(|node| node.text().unwrap().trim().to_owned()).collect()
}

#[test]
fn names_stay_text_in_every_format() {
    let mut study = study();
    study.options.labels = vec![AWKWARD.to_owned()];
    assert!(svg_texts(&mut study).contains(&AWKWARD.to_owned()));
    assert_eq!(study.rows()[0].group, format!("'{AWKWARD}"));
    assert_says(&study.text("tex"), &[r"=a\textless{}b\textgreater{} \& c\_d 5\% & 2 & 400 [300, 500] \\"]);
    assert_says(&study.text("md"), &[r"| =a\<b\> \& c\_d 5% | 2 |"]);
}

#[test]
fn a_png_has_the_size_asked_for_and_shows_line_and_band() {
    let mut study = study();
    study.figure = figure("--size 4x3 --dpi 150");
    let mut reader = png::Decoder::new(Cursor::new(study.bytes("png"))).read_info().unwrap();
    assert_eq!(reader.info().size(), (600, 450));
    let mut pixels = vec![0; reader.output_buffer_size()];
    reader.next_frame(&mut pixels).unwrap();
    let near = |color: [u8; 3]| {
        pixels.chunks(3).filter(|pixel| pixel.iter().zip(color).all(|(a, b)| a.abs_diff(b) <= 2)).count()
    };
    assert!(near([0x00, 0x72, 0xb2]) > 500 && near([0xcc, 0xe3, 0xf0]) > 5000);
}

#[test]
fn a_pdf_embeds_its_font_and_holds_no_picture() {
    let mut study = study();
    let bytes = study.bytes("pdf");
    let text = String::from_utf8_lossy(&bytes);
    assert_says(&text, &["%PDF-1.5", "/FontFile2", "/ToUnicode", "+DejaVuSans"]);
    assert!(!text.contains("/Subtype /Image") && !text.contains("/Type3") && bytes.len() < 30_000);
    assert_eq!(study.bytes("pdf"), bytes);
}

#[test]
fn panels_share_one_legend_with_the_baselines() {
    let mut study = Study::of("step,return,success\n0,1,0\n1500000,2,0.5\n");
    study.options.metrics = vec!["return".to_owned(), "success".to_owned()];
    study.figure.baselines =
        ["scripted=3", "scripted=0.9@success"].map(|text| text.parse().unwrap()).to_vec();
    let texts = svg_texts(&mut study);
    let count = |wanted: &str| texts.iter().filter(|text| *text == wanted).count();
    assert_eq!(["log", "scripted", "Return", "Success rate", "1.5M"].map(count), [1, 1, 1, 1, 2]);
    assert_eq!(study.text("svg").matches("stroke-dasharray").count(), 3);
    study.figure.baselines.push("best=1@loss".parse().unwrap());
    assert_says(&study.error(), &["baseline best", "return, success"]);
}

#[test]
fn a_log_axis_says_what_it_cannot_show() {
    let mut study = Study::of("step,return\n1,0\n2,1\n3,1000\n");
    study.figure.log_y = true;
    assert!(["10", "100", "1k"].iter().all(|tick| svg_texts(&mut study).contains(&(*tick).to_owned())));
    assert_says(&study.warnings, &["log axis", "1 of the points"]);
    study.write("log.csv", "step,return\n1,-5\n");
    assert_says(&study.error(), &["above zero"]);
}

#[test]
fn extreme_values_give_a_finite_drawing() {
    for rows in ["0,0", "5,7\n6,7", "1,1e308\n2,-1e308", "1e-300,1e-310\n2e-300,2e-310", "-1e308,1\n1e308,2"]
    {
        let mut study = Study::new();
        ["seed_0.csv", "seed_1.csv"]
            .iter()
            .for_each(|name| study.write(name, format!("step,return\n{rows}\n")));
        let svg = study.text("svg");
        assert!(!svg.contains("NaN") && !svg.contains("inf"), "{rows}");
    }
}

#[test]
fn letters_that_the_font_lacks_are_reported() {
    let mut study = study();
    study.options.labels = vec!["実験".to_owned()];
    study.bytes("pdf");
    assert_says(&study.warnings, &["font lacks", "実験"]);
}

#[test]
fn impossible_outputs_are_refused() {
    let mut study = study();
    for (name, cause) in [("figure.jpg", "end its name with .png"), ("missing/figure.png", "no folder")] {
        assert_says(&study.try_plot(&study.output(name)).unwrap_err().to_string(), &[cause]);
    }
    study.figure.dots_per_inch = Some(20_000);
    assert_says(&study.error(), &["megapixels", "--dpi"]);
    study.options.labels = vec!["a long name ".repeat(20)];
    study.figure.size = figure("--size 1x1").size;
    assert_says(&study.error(), &["no room", "--size"]);
}

#[test]
fn a_line_that_leaves_the_range_keeps_its_slope() {
    let mut study = Study::of("step,return\n0,0\n1,1\n2,10\n");
    study.figure = figure("--y-range 0,1");
    let svg = study.text("svg");
    let document = roxmltree::Document::parse(&svg).unwrap();
    let curve = document.descendants().find(|node| node.attribute("stroke") == Some("#0072B2")).unwrap();
    let points = curve.attribute("points").unwrap().split_whitespace();
    let y = Vec::from_iter(points.map(|point| point.split_once(',').unwrap().1.parse::<f64>().unwrap()));
    assert!(((y[2] - y[0]) / (y[1] - y[0]) - 10.0).abs() < 0.01, "{y:?}");
    assert!(curve.parent().unwrap() != document.root_element(), "the curve is not clipped");
}

#[test]
fn sixteen_series_of_a_chart_have_sixteen_colours() {
    let dot = |index| (Mark::Dots(vec![(index as f64, 1.0)]), MarkStyle::Series(index));
    let plots = vec![Plot { marks: (0..16).map(dot).collect(), ..Plot::default() }];
    let study = Study::new();
    let section = Section { heading: String::new(), plots, columns: 1, legend: Vec::new() };
    write_chart(&study.output("chart.svg"), vec![section]).unwrap();
    let svg = std::fs::read_to_string(study.output("chart.svg")).unwrap();
    let document = roxmltree::Document::parse(&svg).unwrap();
    let dots = document.descendants().filter(|node| node.has_tag_name("circle"));
    assert_eq!(std::collections::BTreeSet::from_iter(dots.map(|dot| dot.attribute("fill"))).len(), 16);
}

#[test]
fn a_tables_text_sets_names_left_and_numbers_right() {
    let rows = ["name,size", "é\x1b,10.25,large", "a line of its own", "b,1"];
    let table = Table::new(rows.map(|row| row.split(',').map(str::to_owned).collect()));
    let expected = "name   size\né     10.25  large\na line of its own\nb         1\n";
    assert_eq!(Table { name_columns: 1, ..table }.text(), expected);
}

#[test]
fn a_table_escapes_names_and_numbers_alike() {
    let table = Table::new([["a|b", "c"], ["=d", "1 [0, 2] |"]].map(|row| row.map(str::to_owned).to_vec()));
    assert_eq!(table.markdown(), "| a\\|b | c |\n| --- | --- |\n| =d | 1 \\[0, 2\\] \\| |\n");
    assert_eq!(table.csv().unwrap(), b"a|b,c\n'=d,\"1 [0, 2] |\"\n");
    assert_says(&Table { name_columns: 1, ..table }.markdown(), &["| --- | ---: |\n| =d | 1 [0, 2] \\| |\n"]);
}
