//! The same failure again.

use serde_json::json;
use spine_test_support::{FULL, Rig, has, like};

#[test]
fn a_repeated_failure_lists_what_was_changed_in_vain_and_its_cost() {
    let rig = Rig::new();
    rig.write("message", "cannot bind");
    let check = r#"echo "$(date -Is) $(cat ../message) $(mktemp -u) (pid $$) after 0.$(date +%N)s"; exit 1"#;
    let run = |options: &[&str]| rig.run(&[&FULL[..], &["--check", check], options].concat());
    let (first, second) = (run(&["--effort", "low"]), run(&["--effort", "high"]));
    like(&first, json!({"repeats": [], "repeated": null}));

    // Neither another failure, nor the same one in another project, is a repeat.
    like(&run(&["--cwd", "../bin"]), json!({"repeats": []}));
    rig.write("message", "out of memory");
    like(&run(&[]), json!({"repeats": []}));

    rig.write("message", "cannot bind");
    let third = run(&["--effort", "high", "--timeout", "1h"]);
    let changed =
        json!([{"key": "effort", "values": ["low", "high"]}, {"key": "timeout", "values": ["30m", "1h"]}]);
    like(
        &third,
        json!({"repeats": [first["id"], second["id"]], "repeated": {"times": 3, "changed": changed, "cost_usd": 0.0141}}),
    );
    has(&rig.spine(&["show"]).stdout, &["failed this way 3 times", "$0.0141", "effort: low → high"]);

    let ids = [&first, &third].map(|receipt| receipt["id"].as_str().unwrap());
    like(
        &rig.json(&["diff", ids[0], ids[1]]),
        json!({"requested": changed, "effective": [{"key": "effort"}], "outcome": [{"key": "error"}], "same_failure": true}),
    );
    has(&rig.spine(&["diff", ids[0], ids[1]]).stdout, &["requested", "effective", "failed the same way"]);
}
