use harness::{check, conformance};
#[derive(Clone, Copy)]
enum Api {
    Classic,
    Wr,
}
use Api::*;
/// Claim.
#[conformance(required, replaces = "A.B", needs = [Atomics], tier = full, exhausts = "x", seconds = 3)]
#[case::small(1)]
#[case::big_2(2)]
fn names(#[case] _n: u32, #[values(Classic, Api::Wr)] _post_api: Api, #[values(1, 4096)] size: u32) {
    check::fail("a", size, 2)
}
/// Claim.
#[conformance(convention)]
fn plain() {
    check::held()
}
fn main() {
    for c in harness::registry::catalogue() {
        println!("{} {}", c.name, c.declaration.line)
    }
}
