//! `cargo xtask portability`: compile checks with toolchains other than the developer's.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::process::{cargo, read, run, target_directory, workspace};
use crate::setup::{self, Purpose};

/// One from before and one from after the change in libclang 16 that breaks the bindgen that rdma-sys asks for.
const LIBCLANGS: [u32; 2] = [14, 19];

const AARCH64: &str = "aarch64-unknown-linux-gnu";

/// A Rust that conda-forge has together with its aarch64 library.
const CONDA_RUST: &str = "1.93.1";

pub fn check() -> Result<()> {
    setup::ensure(Purpose::Portability)?;
    let scratch = target_directory()?.join("portability");
    for version in LIBCLANGS {
        check_libclang(version, &scratch.join("libclang"))?;
    }
    check_aarch64(&scratch)
}

fn check_libclang(version: u32, target: &Path) -> Result<()> {
    eprintln!("With libclang {version}:");
    // Cargo does not know that the bindings depend on libclang.
    run(cargo("clean").args(["--quiet", "--package", "rdma-sys", "--target-dir"]).arg(target))?;
    let mut check = cargo("check");
    check.args(["--quiet", "--package", "verbcheck-verbs", "--target-dir"]).arg(target);
    run(check.env("LIBCLANG_PATH", format!("/usr/lib/llvm-{version}/lib")))
}

fn check_aarch64(scratch: &Path) -> Result<()> {
    let mut check = cargo("check");
    check.args(["--quiet", "--target", AARCH64, "--target-dir"]).arg(scratch.join("aarch64"));
    // Nothing is linked, and rdma-core's headers are the same on every architecture.
    check.env("PKG_CONFIG_ALLOW_CROSS", "1");

    let library = read(Command::new("rustc").args(["--print", "target-libdir", "--target", AARCH64]))?;
    if !Path::new(library.trim()).exists() {
        if which::which("micromamba").is_ok() {
            let path = env::var_os("PATH").unwrap_or_default();
            let folders = [conda_rust(scratch)?].into_iter().chain(env::split_paths(&path));
            check.env("PATH", env::join_paths(folders)?).env_remove("LD_LIBRARY_PATH");
        } else if let Err(error) = run(Command::new("rustup").args(["target", "add", AARCH64]).current_dir(workspace()))
        {
            eprintln!("warning: aarch64 was not checked, since its Rust library cannot be had: {error}");
            return Ok(());
        }
    }
    run(&mut check)
}

/// Installs a Rust with the aarch64 library under `scratch`, and returns its folder of programs.
fn conda_rust(scratch: &Path) -> Result<PathBuf> {
    let prefix = scratch.join(format!("rust-{CONDA_RUST}"));
    if !prefix.join("bin/cargo").exists() {
        let packages = ["rust", "rust-std-x86_64-unknown-linux-gnu", &format!("rust-std-{AARCH64}")];
        let mut create = Command::new("micromamba");
        create.args(["create", "--quiet", "--yes", "--no-deps", "--channel", "conda-forge", "--prefix"]).arg(&prefix);
        run(create.args(packages.map(|package| format!("{package}={CONDA_RUST}"))))?;
    }
    Ok(prefix.join("bin"))
}
