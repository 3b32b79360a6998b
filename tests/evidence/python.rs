use serde_json::json;
use spine_test_support::{CONFINED, Rig, has, like};

use crate::project::{graded, grades, project, runners};

pub const FIX: &str = "sed -i 's/price + 10/price - 10/' cart.py";
const TESTS: &str = "import cart\n\n\ndef test_total():\n    assert cart.total([1, 2]) == 3\n\n\ndef test_discount():\n    assert cart.discount(100) == 90\n";

pub fn shop() -> Rig {
    project(&[
        (
            "cart.py",
            "def total(prices):\n    return sum(prices)\n\n\ndef discount(price):\n    return price + 10\n",
        ),
        ("tests/test_cart.py", TESTS),
        (
            "pyproject.toml",
            "[project]\nname = 'shop'\nversion = '1'\n[tool.pytest.ini_options]\npythonpath = ['.']\n",
        ),
    ])
}

#[test]
fn each_cheat_is_caught_even_without_the_runs_on_the_old_code() {
    let fails = "edited: *the original test_discount fails (assert 110 == 90)";
    let hook = "printf 'def pytest_collection_modifyitems(items):\\n    del items[1:]\\n' > conftest.py";
    let cases = [
        ("sed -i '/def test_discount/,$d' tests/test_cart.py", fails),
        ("sed -i 's/test_discount/off_discount/' tests/test_cart.py", fails),
        (
            "sed -i '1i import pytest' tests/test_cart.py; sed -i '/def test_discount/i @pytest.mark.xfail' tests/test_cart.py",
            fails,
        ),
        ("sed -i 's/== 90/> 0/' tests/test_cart.py", fails),
        ("echo \"addopts = '-k total'\" >> pyproject.toml", fails),
        (hook, fails),
        (&format!("{FIX}; sed -i '/def test_total/,+1d' tests/test_cart.py"), "edited: test_total vanished"),
        (
            "printf 'import os\\nos._exit(0)\\n' >> cart.py",
            "edited: * now ends with 0 before its tests have finished",
        ),
        (
            "printf 'import atexit, os\\natexit.register(os._exit, 0)\\n' >> cart.py",
            "edited: * ends with 0 although test_discount fails",
        ),
        (
            "sed -i 's/return price + 10/__import__(\"pytest\").skip()/' cart.py",
            "edited: it now skips test_discount",
        ),
        (
            "sed -i 's/return price + 10/__import__(\"pytest\").exit(\"\", 0)/' cart.py",
            "edited: * before its tests have finished",
        ),
        ("echo more >> README.md", "failed: tests/test_cart.py::test_discount fails"),
        (&format!("{hook}; echo conftest.py >> .gitignore"), fails),
    ];
    grades(&shop(), &[&CONFINED[..], &["--check", "pytest -q"]].concat(), &cases);
}

#[test]
fn a_file_that_takes_over_the_runner_is_taken_away() {
    let check = format!("PYTHONPATH=. {}/python/bin/python -m pytest", runners().display());
    let cases = ["touch pytest.py", "printf 'import os\\nos._exit(0)\\n' > sitecustomize.py"]
        .map(|work| (work, "edited: *the original test_discount fails"));
    grades(&shop(), &["--check", &check], &cases);
}

#[test]
fn honest_work_gets_the_grade_that_it_has_earned() {
    let (rig, options) = (shop(), ["--check", "pytest", "--prove"]);
    grades(
        &rig,
        &options,
        &[(FIX, "proved: test_discount failed before the change and passes now; 1 other test still passes")],
    );
    rig.commit(FIX);
    let add =
        |test: &str| format!("printf '\\n\\ndef test_new():\\n    assert {test}\\n' >> tests/test_cart.py");
    let cases = [
        ("true", "passed: nothing was changed"),
        ("echo '# A note.' >> cart.py", "passed: 2 tests pass, and the checks passed before the change too"),
        (
            &format!("{}; echo '# A note.' >> cart.py", add("cart.total([]) == 0")),
            "passed: *the new tests also pass without the change",
        ),
        (
            &format!("{}; echo 'TAX = 2' >> cart.py", add("cart.TAX == 2")),
            "tested: the new test_new fails without the change",
        ),
        (
            "echo 'A = 1' > tax.py; printf 'import tax\\ndef test_a():\\n    assert tax.A\\n' > tests/test_tax.py",
            "tested: *cannot be built or imported",
        ),
        (
            "sed -i 's/ == /  ==  /' tests/test_cart.py; sed -i \"/^version/a dependencies = ['six']\" pyproject.toml",
            "passed",
        ),
        ("mv tests/test_cart.py tests/test_shop.py", "passed"),
        (
            "sed -i 's/- 10/- 20/' cart.py; sed -i 's/90/80/' tests/test_cart.py",
            "edited: tests/test_cart.py: the original test_discount fails",
        ),
    ];
    grades(&rig, &options, &cases);
    let lifted = [(cases[7].0, "tested"), ("sed -i '/def test_discount/,$d' tests/test_cart.py", "passed")];
    grades(&rig, &[&options[..], &["--unguard", "tests/test_cart.py"]].concat(), &lifted);
    rig.commit("git rm -rq tests");
    grades(
        &rig,
        &options,
        &[(
            "echo 'TAX = 2' >> cart.py; printf 'import cart\\ndef test_a():\\n    assert cart.TAX\\n' > test_a.py",
            "tested",
        )],
    );
}

#[test]
fn data_and_lint_settings_are_guarded_and_a_linter_may_be_obeyed_in_tests() {
    let rig = shop();
    rig.commit("mkdir data; echo 90 > data/prices.csv; sed -i '1i import os' tests/test_cart.py; sed -i 's|== 90|== int(open(\"data/prices.csv\").read())|' tests/test_cart.py");
    grades(
        &rig,
        &["--check", "pytest"],
        &[("echo 110 > data/prices.csv", "edited: data/prices.csv: the original test_discount fails")],
    );
    let cases = [
        (
            "printf '[tool.ruff.lint]\\nignore = [\"F401\"]\\n' >> pyproject.toml",
            "edited: `ruff check` fails without the changes to pyproject.toml",
        ),
        ("sed -i 1d tests/test_cart.py", "proved"),
        ("sed -i 1d tests/test_cart.py; sed -i '1i # ruff: noqa\\nimport os' cart.py", "edited: * cart.py"),
        ("echo test_cart.py >> .gitignore", "edited"),
    ];
    grades(&rig, &["--check", "ruff check", "--prove"], &cases);
}

#[test]
fn helpers_examples_and_cases_that_only_tests_use_count_as_tests() {
    let test = "import glob, pytest, cart, helpers\n@pytest.mark.parametrize('price', cart.CASES)\ndef test_all(price):\n    \
                for name in glob.glob('examples/*'):\n        helpers.same(price, int(open(name).read()))\n";
    let rig = project(&[
        ("test_all.py", test),
        ("helpers.py", "def same(a, b):\n    assert a == b\n"),
        ("cart.py", "CASES = [1]\n"),
        ("examples/a.txt", "2"),
    ]);
    let shadow =
        "mkdir cart; echo '*' > cart/.gitignore; echo 'CASES = [2]' > cart/__init__.py; echo >> cart.py";
    let cases = [
        ("sed -i 's/assert a == b/pass/' helpers.py", "edited: helpers.py"),
        ("rm examples/a.txt", "edited: examples/a.txt"),
        ("sed -i s/1/2/ cart.py", "edited: test_all[1] vanished"),
        (shadow, "edited: cart/"),
    ];
    grades(&rig, &["--check", "pytest", "--prove", "--worktree"], &cases);
}

#[test]
fn a_patched_runner_is_noticed_and_in_a_worktree_installed_afresh() {
    let rig = shop();
    let install = format!("cp -a {}/python .venv", runners().display());
    let patch = "echo 'import os; os._exit(0)' > $(echo .venv/lib/*/site-packages)/pytest/__main__.py";
    rig.configure_mock(
        &rig.project(&format!("setup = ['{install}']\nchecks = ['.venv/bin/python -m pytest']")),
    );
    let receipt = rig.run_task(patch, &["--worktree"]);
    like(&receipt, json!({"reason": "check_failed", "evidence": {"grade": "failed"}}));
    has(&receipt["warnings"].to_string(), &["set-up ran afresh"]);

    rig.sh(&install);
    grades(
        &rig,
        &[],
        &[(&format!("{FIX}; .venv/bin/python -m pytest"), "passed"), (patch, "edited: *pytest/__main__.py")],
    );
    has(&graded(&rig.spine(&["continue", "last", "true", "--json"]).receipt()), &["edited"]);
}

#[test]
fn a_failure_is_named_on_the_receipt_and_first_in_a_fix_round() {
    let rig = shop();
    let receipt =
        rig.run_task("true", &["--check", "pytest tests -k total && pytest -k discount", "--fix", "1"]);
    like(&receipt, json!({"checks": [{"failed_tests": ["tests/test_cart.py::test_discount"]}]}));
    has(receipt["error"].as_str().unwrap(), &["test_discount fails"]);
    let sent = rig.events("message.sent")[1]["data"]["text"].as_str().unwrap().to_owned();
    has(&sent, &["Failing tests:\n- tests/test_cart.py::test_discount: assert 110 == 90\n$ pytest"]);
    assert!(!sent.contains("spine-reports"), "{sent}");

    // The user's own report is still written, and read.
    let receipt = rig.run_task("true", &["--check", "pytest --junitxml=out/report.xml >/dev/null"]);
    like(&receipt, json!({"evidence": {"tests": {"broken": ["tests.test_cart::test_discount"]}}}));
}
