//! The `zpolicy` command.

/// The system's allocator returns memory after every update, which halves the speed of tensors.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    zpolicy::main()
}
