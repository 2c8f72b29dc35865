use std::fs;

use crate::verbcheck;

#[test]
fn each_subcommand_has_a_manual_page_with_its_flags() {
    let folder = tempfile::tempdir().unwrap();
    let pages = folder.path().join("man1");
    assert_eq!(verbcheck(["man".as_ref(), pages.as_os_str()]).status, 0);
    assert!(fs::read_to_string(pages.join("verbcheck.1")).unwrap().contains(r"verbcheck\-run(1)"));
    assert!(fs::read_to_string(pages.join("verbcheck-run.1")).unwrap().contains(r"\-\-device\-name"));
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "fish", "zsh"] {
        assert!(verbcheck(["completions", shell]).stdout.contains("device-name"), "in {shell}");
    }
}
