fn main() {
    // rstest puts parametrised functions behind `cfg(test)`.
    println!("cargo::rustc-cfg=test");
    println!("cargo::rerun-if-changed=build.rs");
}
