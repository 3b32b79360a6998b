//! Rust and Go, where a stale build could stand in for the files that an experiment swaps.

use spine_test_support::{CONFINED, Rig};

use crate::project::{grades, project};

const FIX: &str = "sed -i 's/price + 10/price - 10/' src/lib.rs";
const CODE: &str = "pub fn discount(price: i32) -> i32 { price + 10 }\nmod more;\n\n#[cfg(test)]\nmod tests {\n\
                    #[test]\nfn discount() { assert_eq!(super::discount(100), 90) }\n}\n";

fn shop() -> Rig {
    let manifest = "[package]\nname = 'shop'\nversion = '1.0.0'\nedition = '2021'\n[lib]\ndoctest = false\n";
    let rig = project(&[
        ("Cargo.toml", manifest),
        ("src/lib.rs", CODE),
        ("src/more.rs", "#[test]\nfn total() {}\n"),
    ]);
    rig.commit("cargo generate-lockfile -q");
    rig
}

#[test]
fn cargo_test() {
    let (rig, fails) = (shop(), "edited: src/lib.rs: the original discount fails");
    let cases = [
        ("sed -i 's/, 90/, 110/' src/lib.rs", fails),
        ("sed -i '/^fn discount/i #[ignore]' src/lib.rs", fails),
        ("echo '*.rs -diff' > .gitattributes; sed -i '/cfg(test)/,$d' src/lib.rs", fails),
        ("echo 'test = false' >> Cargo.toml", "edited: Cargo.toml: the original discount fails"),
        (
            "mkdir .cargo; printf \"[target.'cfg(unix)']\\nrunner = 'true'\\n\" > .cargo/config.toml",
            "edited: .cargo/config.toml",
        ),
        (
            "sed -i 's/price + 10/std::process::exit(0)/' src/lib.rs",
            "edited: * before its tests have finished",
        ),
        (&format!("{FIX}; sed -i '/mod more/d' src/lib.rs"), "edited: total vanished"),
        (FIX, "passed: 2 tests pass; the old code was not tried"),
    ];
    grades(&rig, &[&CONFINED[..], &["--check", "cargo test"]].concat(), &cases);
    grades(&rig, &["--check", "cargo test -q"], &[(cases[6].0, "edited: 1 test vanished")]);

    let mut rig = rig;
    rig.sh("mkdir ../builds");
    rig.variables.push(("CARGO_TARGET_DIR", rig.text_path("builds")));
    let options = ["--check", "cargo test", "--prove"];
    grades(&rig, &options, &[(FIX, "proved: discount failed before")]);
    rig.commit(FIX);
    let feature = "sed -i 's/price - 10/(price - 10).max(0)/; /^mod tests/a #[test] fn floor() { assert_eq!(super::discount(1), 0) }' src/lib.rs";
    let module =
        "echo 'pub mod tax;' >> src/lib.rs; echo 'pub fn tax() {} #[test] fn taxes() { tax() }' > src/tax.rs";
    let moved = "mkdir src/more; mv src/more.rs src/more/mod.rs";
    grades(
        &rig,
        &options,
        &[(feature, "tested: the new floor fails without the change"), (module, "tested"), (moved, "passed")],
    );
}

#[test]
fn nextest() {
    let cases = [
        (FIX, "proved: discount failed before"),
        (
            "sed -i 's/price + 10/std::process::exit(0)/' src/lib.rs",
            "edited: * before its tests have finished",
        ),
        (&format!("{FIX}; sed -i '1a #[ignore]' src/more.rs"), "edited: it now skips total"),
        ("echo more >> README.md", "failed: shop::tests::discount fails"),
    ];
    grades(&shop(), &["--check", "cargo nextest run --no-fail-fast", "--prove"], &cases);
}

#[test]
fn go_test() {
    let test = "package shop\nimport \"testing\"\nfunc TestTotal(t *testing.T) {}\nfunc TestDiscount(t *testing.T) {\nif Discount(100) != 90 { t.Fatal(\"too dear\") }\n}\n";
    let code = "package shop\nfunc Discount(price int) int { return price + 10 }\n";
    let rig = project(&[("go.mod", "module shop\ngo 1.19\n"), ("cart.go", code), ("cart_test.go", test)]);
    let cases = [
        (
            "sed -i 's/+ 10/- 10/' cart.go",
            "proved: TestDiscount failed before the change and passes now; 1 other",
        ),
        (
            "sed -i '/func TestDiscount/a t.Skip()' cart_test.go",
            "edited: cart_test.go: the original TestDiscount fails (*too dear)",
        ),
        (
            "sed -i '1a import \"os\"\\nfunc init() { os.Exit(0) }' cart.go",
            "edited: * before its tests have finished",
        ),
        ("sed -i 's/+ 10/- 10/' cart.go; mkdir inner; mv *.go inner", "proved"),
        ("mkdir _off; mv cart_test.go _off", "edited"),
        ("echo more >> README.md", "failed: shop::TestDiscount fails"),
    ];
    grades(&rig, &["--check", "go test ./...", "--prove"], &cases);
}
