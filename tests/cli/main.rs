//! Tests through the command line, in one program so that they link once.

mod checkpoints;
mod commands;
mod demos;
mod eval;
mod extending;
mod footage;
mod from_demos;
mod goals;
mod gym;
mod hierarchy;
mod instructions;
mod kitchen;
mod learning;
mod multiply;
mod own_task;
mod pixels;
mod plot;
mod population;
mod resume;
mod safety;
mod skills;
mod support;
mod sweep;
mod sweep_report;
mod users_files;
mod vector;
