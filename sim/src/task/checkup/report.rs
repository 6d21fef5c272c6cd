//! What a checkup found.

#[derive(Default)]
pub struct Checkup {
    pub steps: usize,
    /// These are the lowest and the highest reward of a step.
    pub reward: Option<[f64; 2]>,
    /// Each term has such a range too, before its weight.
    pub terms: Vec<(String, Option<[f64; 2]>)>,
    /// This share of the episodes ends in success, if the task defines success.
    pub success: Option<f64>,
    /// This is the mean time to draw all the cameras once, if there are any.
    pub frame_seconds: Option<f64>,
    pub problems: Vec<String>,
    pub notes: Vec<String>,
}
