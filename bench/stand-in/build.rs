//! Compiles the provider. Linked into a program, its functions take the place of libibverbs' own.

fn main() {
    println!("cargo::rerun-if-changed=src/provider.c");
    let library = pkg_config::Config::new().cargo_metadata(false).probe("libibverbs");
    let includes = library.expect("libibverbs' headers are missing: run `cargo xtask softroce`").include_paths;
    // A call to memcpy would be counted as the engine's.
    cc::Build::new().includes(includes).opt_level(1).flag("-fno-builtin").file("src/provider.c").compile("stand_in");
}
