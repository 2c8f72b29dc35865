//! Compiles the inline functions of `verbs.h`, whose Rust copies in rdma-sys are wrong.

use std::path::PathBuf;

fn compiler(includes: &[PathBuf]) -> cc::Build {
    let mut build = cc::Build::new();
    build.includes(includes).opt_level(2);
    build
}

fn main() {
    println!("cargo::rerun-if-changed=src/inlines.c");
    println!("cargo::rerun-if-changed=src/has_atomic_write.c");
    let library = pkg_config::Config::new().cargo_metadata(false).probe("libibverbs");
    let includes = library.expect("libibverbs' headers are missing: run `cargo xtask softroce`").include_paths;

    let mut build = compiler(&includes);
    let mut probe = compiler(&includes);
    if probe.cargo_warnings(false).file("src/has_atomic_write.c").try_compile_intermediates().is_ok() {
        build.define("HAS_ATOMIC_WRITE", None);
    }
    build.file("src/inlines.c").compile("verbcheck_inlines");

    // The header test compiles C the same way.
    let compiler = build.get_compiler();
    let words: Vec<_> = compiler.args().iter().map(|word| word.to_string_lossy()).collect();
    println!("cargo::rustc-env=VERBS_CC={}", compiler.path().display());
    println!("cargo::rustc-env=VERBS_CFLAGS={}", words.join("\t"));
}
