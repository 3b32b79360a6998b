//! `--label`.

use serde_json::json;
use spine_test_support::{
    Rig, has, like,
    served::{Served, TOKEN},
};

#[test]
fn labels_reach_the_receipt_from_every_way_in_and_outlast_a_retry() {
    let rig = Rig::mock();
    let first = rig.run_task("true", &["--label", " urgent ", "--label", "area: cart", "--label", "urgent"]);
    like(&first, json!({"labels": ["area: cart", "urgent"]}));
    like(
        &rig.json(&["retry", "last", "--label", "again"]),
        json!({"labels": ["again", "area: cart", "urgent"]}),
    );
    has(&rig.spine(&["show"]).stdout, &["labels    again, area: cart, urgent"]);
    for bad in ["", "a\nb", &"x".repeat(51)] {
        rig.start_task("true", &["--label", bad]).finish().refused(&["50 characters"]);
    }

    let served = Served::start(&rig);
    like(
        &served.post("/api/v1/cycles", &json!({"prompt": "true", "labels": ["api"]})).1,
        json!({"labels": ["api"]}),
    );
    let form = served.anonymous("/cycles", "application/x-www-form-urlencoded").bearer_auth(TOKEN);
    form.body("prompt=true&labels=b,+a").send().unwrap();
    like(&rig.wait("last"), json!({"labels": ["a", "b"]}));
}
