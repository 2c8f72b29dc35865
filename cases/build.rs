//! rstest hides parametrised cases behind `cfg(test)`; this keeps them in the installed binary.

fn main() {
    println!("cargo::rustc-cfg=test");
    println!("cargo::rerun-if-changed=build.rs");
}
