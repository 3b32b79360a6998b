//! Runs the commands of `docs/tutorial.md` as they are written.

use std::os::unix::fs::symlink;

use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{Rig, has, like, shop::SHIP};

fn adds(name: &str) -> Step {
    let test =
        format!("require('node:test')('{name}', () => require('assert').equal(require('./{name}.js')(), 1))");
    Step::shell(format!(
        "echo 'module.exports = () => 1' > {name}.js; echo \"{test}\" > {name}.test.js # built"
    ))
}

#[test]
fn the_tutorial_ends_in_three_merged_changes_and_an_empty_inbox() {
    let rig = Rig::new();
    rig.write("repo/package.json", r#"{"name": "shop", "scripts": {"test": "node --test"}}"#);
    rig.write("repo/cart.test.js", "require('node:test')('cart', () => {})\n");
    rig.commit("echo node_modules > .gitignore");
    symlink(rig.command(&[]).get_program(), rig.path("bin/spine")).unwrap();
    rig.model.choose(|request| {
        let name = ["invoice", "tax", "discount"]
            .into_iter()
            .find(|name| request.contains(&format!(" {name} function")))?;
        Some(match (request.contains("Review a change"), request.contains(r#""tool_result""#)) {
            (true, false) => Step::tool("StructuredOutput", serde_json::from_str(SHIP).unwrap()),
            (false, _) if !request.contains("# built") => adds(name),
            _ => Step::say("Done."),
        })
    });

    let blocks = include_str!("../../docs/tutorial.md").split("```sh\n").skip(1);
    let printed = Vec::from_iter(
        blocks.map(|block| rig.sh(&format!("set -e\n{}", block.split("```").next().unwrap()))),
    );
    println!("{}", printed.join("\n"));
    has(&printed[1], &["ready, tested", "spine merge"]);
    has(&printed[2], &["+module.exports", "Spine-Cost: $"]);
    has(&printed[4], &["Nothing needs you", "Add an invoice function"]);
    assert_eq!(
        rig.sh("git log -3 --format=%s main; git status --short"),
        "Add an invoice function\nAdd a tax function\nAdd a discount function, with a test\n"
    );
    let merged = json!({"status": "merged", "review": {"verdict": "ship"}});
    like(&rig.json(&["jobs"]), json!([merged, merged, merged]));
    assert_eq!(rig.json(&["inbox"]), json!([]));
}
