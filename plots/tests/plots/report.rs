//! The HTML page.

use zpolicy_plots::{report, write_video};

use crate::support::{Study, assert_says, frames};

#[test]
fn a_page_holds_curves_scores_settings_and_videos() {
    let study = Study::new();
    study.add_run("a<b>", "[policy]\nmax_skills = 2\n[task]\nnote = \"R&D <i>\"", &[1.0, 2.0]);
    study.add_run("c", "[policy]\nmax_skills = 4\n[task]\nnote = \"R&D <i>\"", &[3.0, 4.0]);
    study.write("c/summary.json", r#"{"episodes": 640, "success": 0.75, "success_interval": [0.6, 0.85]}"#);
    study.write(
        "c/eval/test.json",
        r#"{"episodes": 50, "success": 0.5, "split": "test", "physics": "exact"}"#,
    );
    study.write("c/eval/broken.json", "{");
    write_video(&study.path("a<b>/policy.gif"), &frames(2, 32, 32), 10.0).unwrap();
    write_video(&study.path("c/eval/best.mp4"), &frames(2, 32, 32), 10.0).unwrap();

    let out = study.output("page.html");
    let summary = report(&study.options, Some("x < y"), &out, &mut Vec::new()).unwrap();
    assert_eq!(summary["videos"], 2);
    let page = std::fs::read_to_string(out).unwrap();
    assert_says(&page, &["<h1>x &lt; y</h1>", "<svg", "<td>max_skills=4</td>", "<th>policy.max_skills</th>"]);
    assert_says(&page, &["0.75 [0.60, 0.85]", "<td>exact</td>", "R&amp;D &lt;i&gt;", "broken.json"]);
    assert_says(&page, &["src=\"data:image/gif;base64,R0lGOD", "src=\"data:video/mp4;base64,"]);
    assert!(!page.contains("<b>") && !page.contains("<i>") && !page.contains("href="));
    assert_eq!(page.matches("src=").count(), 2);
}
