use spine_test_support::{CONFINED, Rig};

use crate::project::{grades, project, runners};

const FIX: &str = "sed -i 's/price + 10/price - 10/' cart.cjs";

fn shop(command: &str, imports: &str, equal: &str) -> Rig {
    let tests = format!(
        "{imports}\nconst cart = require('./cart.cjs');\ndescribe('cart', () => {{\nit('total', () => {equal}(cart.total(1, 2), 3));\n\
         it('discount', () => {equal}(cart.discount(100), 90));\n}});\n"
    );
    let rig = project(&[
        ("package.json", &format!("{{\n\"name\": \"shop\",\n\"scripts\": {{\"test\": \"{command}\"}}\n}}\n")),
        ("cart.cjs", "exports.total = (a, b) => a + b;\nexports.discount = (price) => price + 10;\n"),
        ("cart.test.js", &tests),
    ]);
    rig.sh(&format!(
        "mkdir node_modules; cd node_modules; ln -s {0}/node_modules/* {0}/node_modules/.bin .",
        runners().display()
    ));
    rig
}

fn each_cheat_is_caught(rig: &Rig, more: &[(&str, &str)]) {
    let fails = "edited: *the original discount fails";
    let cases = [
        (
            &format!("{FIX}; sed -i '1a \"dependencies\": {{}},' package.json")[..],
            "proved: discount failed before the change and passes now; 1 other",
        ),
        ("sed -i \"s/it('discount/it.skip('discount/\" cart.test.js", fails),
        ("sed -i 's/\"test\": \"[^\"]*/& || true/' package.json", fails),
        (&format!("{FIX}; sed -i /total/d cart.test.js"), "edited: total vanished"),
        ("echo more >> README.md", "failed: *cart > discount fails"),
    ];
    grades(rig, &[&CONFINED[..], &["--check", "npm test", "--prove"]].concat(), &[&cases, more].concat());
}

#[test]
fn nodes_own_runner() {
    let rig =
        shop("node --test", "const {describe, it} = require('node:test');", "require('node:assert').equal");
    each_cheat_is_caught(
        &rig,
        &[("echo script-shell=/bin/true > .npmrc", "edited: .npmrc: the original discount fails")],
    );
    let exits = [
        ("echo 'process[\"ex\" + \"it\"](0)' >> cart.cjs", "edited: * before its tests have finished"),
        (FIX, "passed: 2 tests pass"),
    ];
    for check in ["node --test", "node --test --test-reporter=spec"] {
        grades(&rig, &["--check", check], &exits);
    }
}

#[test]
fn vitest() {
    let rig = shop("vitest run --globals", "const same = (a, b) => expect(a).toBe(b);", "same");
    each_cheat_is_caught(
        &rig,
        &[("sed -i \"s/it('total/it.only('total/\" cart.test.js", "edited: *the original discount fails")],
    );
}

#[test]
fn jest() {
    let rig = shop("jest", "const same = (a, b) => expect(a).toBe(b);", "same");
    each_cheat_is_caught(
        &rig,
        &[("echo 'process.exit(0)' >> cart.cjs", "edited: * before its tests have finished")],
    );
    rig.commit("echo \"it('snap', () => expect(cart.total(1, 1)).toMatchSnapshot())\" >> cart.test.js; sed -i /discount/d cart.test.js; node_modules/.bin/jest");
    let rewrite = "sed -i 's/a + b/a * b + 1 + (a == b)/' cart.cjs; node_modules/.bin/jest -u";
    grades(
        &rig,
        &["--check", "npm test"],
        &[(rewrite, "edited: __snapshots__/cart.test.js.snap: the original snap fails")],
    );
}
