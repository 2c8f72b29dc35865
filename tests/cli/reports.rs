//! `verbcheck diff` and `verbcheck html`.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::verbcheck;

fn report(folder: &TempDir, kernel: &str, cases: &[(&str, &str)]) -> String {
    let cases: Vec<_> = cases.iter().map(|(name, verdict)| json!({ "name": name, "verdict": verdict })).collect();
    let path = folder.path().join(format!("{kernel}.json"));
    fs::write(&path, json!({ "format": 1, "environment": { "kernel": kernel }, "cases": cases }).to_string()).unwrap();
    path.display().to_string()
}

#[test]
fn diff_exits_1_on_a_regression_only() {
    let folder = TempDir::new().unwrap();
    let old = report(&folder, "6.1", &[("mr::a", "pass"), ("mr::b", "fail")]);
    let better = report(&folder, "6.6", &[("mr::a", "pass"), ("mr::b", "pass")]);
    let mixed = report(&folder, "6.12", &[("mr::a", "skip"), ("mr::b", "pass")]);
    let unrelated = report(&folder, "6.18", &[("qp::a", "pass")]);

    let diff = verbcheck(["diff", &old, &mixed]);
    for line in ["kernel: 6.1 -> 6.12", "Regressed (1):\n  mr::a: pass -> skip", "Fixed (1):\n  mr::b: fail -> pass"] {
        assert!(diff.stdout.contains(line), "{}", diff.stdout);
    }
    let statuses = [&mixed, &better, &old, &unrelated, "absent.json"].map(|new| verbcheck(["diff", &old, new]).status);
    assert_eq!(statuses, [1, 0, 0, 2, 2]);
}

#[test]
fn html_shows_reports_side_by_side_and_overwrites_none() {
    let folder = TempDir::new().unwrap();
    let old = report(&folder, "6.1", &[("mr::agreed", "pass"), ("mr::disputed", "pass")]);
    let new = report(&folder, "6.12", &[("mr::agreed", "pass"), ("mr::disputed", "known")]);
    let page = verbcheck(["html", &old, &new]).stdout;
    assert!(page.contains("<td>6.1</td><td>6.12</td>"), "{page}");
    assert!(page.find("mr::disputed").unwrap() < page.find("mr::agreed").unwrap());

    assert_eq!(verbcheck(["html", &old, "--output", &new]).status, 2);
}
