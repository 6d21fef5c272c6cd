//! The `zpolicy` command.

mod actor;
mod commands;
mod config;
mod console;
mod film;
mod machine;
mod pretraining;
mod run;
mod signals;

use std::process::ExitCode;

use clap::Parser;

/// The system's allocator returns memory after every update, which halves the speed of tensors.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Hierarchical skill policies for robot learning. `zpolicy train` learns a two-arm lift.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    zpolicy_kernels::keep_tensor_work_on_calling_thread();
    let Err(error) = Arguments::parse().command.run() else { return ExitCode::SUCCESS };
    match error.downcast_ref::<signals::Interrupted>() {
        Some(interrupted) => {
            console::note(&format!("{error}"));
            ExitCode::from(interrupted.exit_status())
        }
        None => {
            console::note(&format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
