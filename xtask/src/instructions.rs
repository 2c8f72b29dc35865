//! `cargo xtask instructions`: what the bench engine itself spends on each request, by callgrind.

use std::fs;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};

use crate::process::{cargo, read, run, target_directory};
use crate::setup::{self, Purpose};

const PROGRAM: &str = "verbcheck-stand-in";
/// The engine's default batch for small messages, at which the target holds.
const BATCH: u32 = 32;
const MOST_INSTRUCTIONS: f64 = 30.0;

pub fn count() -> Result<ExitCode> {
    setup::ensure(Purpose::Callgrind)?;
    // Only these two crates run in the timed loop, so only they are built as a release builds them.
    let mut build = cargo("build");
    for package in ["verbcheck-bench", "verbcheck-verbs"] {
        for setting in ["opt-level=3", "debug-assertions=false", "overflow-checks=false"] {
            build.arg("--config").arg(format!("profile.dev.package.{package}.{setting}"));
        }
    }
    run(build.args(["--workspace", "--bin", PROGRAM]))?;

    println!("| Operation | Post API | Batch of 1 | Batch of {BATCH} |\n|---|---|--:|--:|");
    let mut is_met = true;
    for op in ["write", "read", "send", "fetch-add"] {
        for api in ["classic", "wr"] {
            let (alone, batched) = (each_request(op, api, 1)?, each_request(op, api, BATCH)?);
            let miss = if batched > MOST_INSTRUCTIONS { " (a miss)" } else { "" };
            println!("| {op} | {api} | {alone:.1} | {batched:.1}{miss} |");
            is_met &= miss.is_empty();
        }
    }
    Ok(if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn each_request(op: &str, api: &str, batch: u32) -> Result<f64> {
    let folder = target_directory()?;
    let profile = folder.join("callgrind.out");
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--tool=callgrind", "--fair-sched=yes", "--compress-strings=no", "--compress-pos=no"]);
    valgrind.arg("--toggle-collect=*engine::run::spin*").arg(format!("--callgrind-out-file={}", profile.display()));
    let requests = read(valgrind.arg(folder.join("debug").join(PROGRAM)).args([op, api, &batch.to_string()]))?;
    let requests: f64 = requests.trim().parse().context("the stand-in printed no count")?;
    let instructions = own_instructions(&fs::read_to_string(profile)?);
    ensure!(instructions > 0, "callgrind did not find the timed loop; was it renamed?");
    Ok(instructions as f64 / requests)
}

/// Sums the cost of every function but the provider's.
fn own_instructions(profile: &str) -> u64 {
    let (mut total, mut is_ours, mut follows_a_call) = (0, false, false);
    for line in profile.lines() {
        if let Some(name) = line.strip_prefix("fn=") {
            is_ours = !name.starts_with("stand_in_");
        }
        // The cost under a call is that of the callee, which has lines of its own.
        if is_ours && !follows_a_call && line.starts_with(|it: char| it.is_ascii_digit()) {
            total += line.split_whitespace().nth(1).and_then(|cost| cost.parse().ok()).unwrap_or(0);
        }
        follows_a_call = line.starts_with("calls=");
    }
    total
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_provider_and_the_cost_of_calls_are_left_out() {
        let profile =
            "fn=spin\n0 7\ncfn=stand_in_poll_cq\ncalls=1 0\n0 100\n0 2\n\nfn=stand_in_poll_cq\n0 100\n\nfn=post\n4 1\n";
        assert_eq!(super::own_instructions(profile), 10);
    }
}
