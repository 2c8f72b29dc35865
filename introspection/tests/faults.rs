//! The Markdown page of a profile's deviations.

use verbcheck_introspection::Profile;

const SAMPLE: &str = include_str!("samples/format1.toml");

#[test]
fn the_page_of_rxe_faults_is_current() {
    let committed = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/rxe-faults.md")).unwrap();
    assert!(
        committed == Profile::open("rxe").unwrap().faults_page(),
        "docs/rxe-faults.md is stale; regenerate it with `cargo run -- profile faults rxe > docs/rxe-faults.md`"
    );
}

#[test]
fn a_fault_has_its_versions_its_symptoms_and_a_command() {
    let page = Profile::parse("acme.toml", SAMPLE).unwrap().faults_page();
    let lines = [
        "| 2 | [A local error is reported as a flush](#fault-2) | 6.12 | 44 |",
        "## 1. Access outside a window succeeds",
        "The responder checks the region, not the window.",
        "- Linux: 6.1, 6.12; rdma-core: 44",
        "- Symptom: `target` is `changed` or `partly changed`, not `untouched`",
        "    verbcheck run --profile generic --strict --tier full mw::access_outside::",
        "    verbcheck run --profile generic --strict --tier full --unsafe --repeat 20 mw::invalidate_unbound",
    ];
    for line in lines {
        assert!(page.lines().any(|written| written == line), "{line}\nis not in\n{page}");
    }
}

#[test]
fn text_from_the_profile_stays_text() {
    let hostile = SAMPLE
        .replace("Access outside a window succeeds", r"<b>[x](y)|\n# _z_ LOC_PROT_ERR")
        .replace("partly changed", "a`b")
        .replace("mw::access_outside::*", r"a;\nrm b");
    let page = Profile::parse("acme.toml", &hostile).unwrap().faults_page();
    for escaped in [r"## 1. \<b\>\[x\](y)\| \# \_z\_ LOC_PROT_ERR", "`` a`b ``", "--tier full 'a; rm b'"] {
        assert!(page.contains(escaped), "{escaped}\nis not in\n{page}");
    }
}

#[test]
fn further_symptoms_are_listed_under_their_fault() {
    let entry = |id: &str, more: &str| {
        format!(
            "[[deviation]]\nid = '{id}'\ntitle = '{id}'\nwhy = '-'\ncases = ['{id}::*']\nkernel_error = 'f'\n{more}\n"
        )
    };
    let parse = |link| {
        Profile::parse("a.toml", &format!("format = 1\nname = 'a'\n{}{}", entry("first", ""), entry("second", link)))
    };
    let page = parse("same_fault_as = 'first'").unwrap().faults_page();
    assert!(page.contains("- Cases: `first::*`, `second::*`") && !page.contains("## 2."), "{page}");
    assert!(parse("same_fault_as = 'frist'").unwrap_err().to_string().contains("`first`"));
}
