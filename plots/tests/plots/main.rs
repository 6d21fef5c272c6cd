//! The crate as its users see it: files in, files out.

mod comparing;
mod figures;
mod grouping;
mod logs;
mod report;
mod samples;
mod statistics;
mod support;
mod tables;
mod video;
mod writers;
