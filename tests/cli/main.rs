//! Tests through the command line, in one program so that they link once.

mod checkpoints;
mod commands;
mod demos;
mod eval;
mod hierarchy;
mod learning;
mod multiply;
mod plot;
mod resume;
mod skills;
mod support;
