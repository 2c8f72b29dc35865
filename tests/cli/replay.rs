//! `--replay`, as far as it needs no device.

use std::fs;

use crate::verbcheck;

#[test]
fn a_file_that_no_selected_case_would_run_is_refused() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/cases/model/tests/format-1.replay.json");
    let refused = verbcheck(["run", "--guest", "mr::", "--replay", file]);
    assert!(refused.status == 2 && refused.stderr.contains("select `walk::programs::"), "{}", refused.stderr);
}

#[test]
fn an_unfit_file_is_refused_before_a_guest_boots() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("walk.replay.json");
    let table = [
        ("{\"format\": 1, \"seed\": 1, \"mtu\": 1024, \"steps\": [", "not a replay file"),
        ("{\"format\": 1, \"seed\": 1, \"mtu\": 1024, \"steps\": []}", "no steps"),
        ("{\"format\": 99}", "format 99"),
    ];
    for (text, cause) in table {
        fs::write(&path, text).unwrap();
        let refused = verbcheck(["run", "--guest", "walk::", "--replay", path.to_str().unwrap()]);
        assert!(refused.status == 2 && refused.stderr.contains(cause), "{text}: {}", refused.stderr);
    }
}
