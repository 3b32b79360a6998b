//! The report as people read it, and names that stay text.

use serde_json::json;
use spine_test_support::{
    Rig,
    gce::{Fleet, NOW},
    has,
};

fn shown(rig: &Rig, options: &[&str]) -> String {
    rig.spine(&[&["audit", "--from", "saved", "--now", NOW], options].concat()).exits(1).stdout
}

#[test]
fn the_report_reads_as_a_verdict_a_table_and_findings() {
    let rig = Rig::new();
    Fleet::ten().save(&rig);
    insta::assert_snapshot!("terminal", shown(&rig, &[]));
    insta::assert_snapshot!("markdown", shown(&rig, &["--markdown"]));
}

#[test]
fn a_name_stays_one_word_of_a_command_and_text_in_a_report() {
    let rig = Rig::new();
    for name in ["it's $(touch pwned) `touch pwned`; /*?", "a\n```\n# b|<i>\x1b[2J", "--quiet"] {
        let mut fleet = Fleet::one();
        fleet.attach("web", name);
        let report = fleet.audit(&rig, &[]);
        assert_eq!(report["findings"][0]["resource"], json!(name));
        let fix = report["findings"][0]["fix"].as_str().unwrap();
        let words = rig.sh(&format!("gcloud() {{ printf '%s\\0' \"$@\"; }}; {fix}"));
        let operand = if name == "--quiet" { "./--quiet" } else { name };
        let expected =
            ["compute", "disks", "add-resource-policies", operand, "--project=agents", "--zone=us-east1-b"];
        assert_eq!(words.split('\0').take(6).collect::<Vec<_>>(), expected);
        assert!(!rig.path("repo/pwned").exists());
        let (terminal, markdown) = (shown(&rig, &[]), shown(&rig, &["--markdown"]));
        assert!(!terminal.contains("\n# b") && !(terminal + &markdown).contains('\x1b'));
        if name.contains('<') {
            has(&markdown, &["a \\`\\`\\` \\# b\\|\\<i\\>", "````sh"]);
        }
    }
}
