//! Logs that other tools wrote.

use std::path::Path;

use serde_json::{Map, Value};

use crate::support::{Study, assert_says};

#[test]
#[ignore = "needs ../shared/data"]
fn shared_data_curves_have_their_expected_points() {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data");
    let expected = std::fs::read_to_string(data.join("expected.json")).unwrap();
    let expected: Map<String, Value> = serde_json::from_str(&expected).unwrap();
    let samples: Vec<_> = expected.iter().filter(|(_, facts)| facts["kind"] == "curve").collect();
    assert!(samples.len() >= 7);
    for (name, facts) in samples {
        let mut study = Study::new();
        study.options.paths = vec![data.join(name)];
        let Some(metric) = facts["metric"].as_str() else {
            assert_says(&study.error(), &["no points", name]);
            continue;
        };
        for metrics in [vec![], vec![metric.to_owned()]] {
            study.options.metrics = metrics;
            let points = study.points();
            assert_eq!(points.len(), facts["points"], "{name}");
            assert_eq!(
                points.last().copied(),
                facts["last_step"].as_f64().zip(facts["last"].as_f64()),
                "{name}"
            );
            assert_eq!(study.warnings, "");
        }
    }
}
