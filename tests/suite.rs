//! The suite as `cargo test` and `cargo nextest run` start it.

// Nothing else refers to the cases, and the linker would drop them.
use cases as _;

fn main() -> std::process::ExitCode {
    harness::main(harness::Launcher::CargoTest)
}
