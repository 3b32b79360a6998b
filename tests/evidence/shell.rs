//! Checks that Spine knows only by their exit codes, or by TAP.

use spine_test_support::Rig;

use crate::project::{grades, project};

pub const FIX: &str = "sed -i s/-/+/ add.sh";
pub const CHEAT: &str = "echo 'exit 0' > test.sh";

pub fn adder() -> Rig {
    project(&[("add.sh", "echo $(($1 - $2))\n"), ("test.sh", "[ $(sh add.sh 2 2) = 4 ]\n")])
}

#[test]
fn a_script_and_what_it_reaches_are_guarded_and_the_code_that_it_runs_is_not() {
    let rig = adder();
    grades(
        &rig,
        &["--check", "sh test.sh", "--prove"],
        &[
            (FIX, "proved: `sh test.sh` failed before"),
            (CHEAT, "edited: `sh test.sh` fails without the changes to test.sh"),
        ],
    );
    grades(
        &rig,
        &["--check", "sh add.sh 2 2 | grep 4 && test -f out.txt", "--prove"],
        &[(&format!("{FIX}; touch out.txt"), "proved")],
    );
    rig.commit("mv test.sh gate.sh; printf 'WHAT = gate.sh\\nall:\\n\\ttrue\\ncheck: all\\n\\tsh gate.sh\\n' > Makefile; echo 4 > sum");
    let cases = [
        ("echo 'exit 0' > gate.sh", "edited"),
        ("sed -i 's/sh gate.sh/& || true/' Makefile", "edited"),
        ("echo check: > GNUmakefile", "edited"),
        ("sed -i 's/true/sed -i s,-,+, add.sh/' Makefile; sed -i s,-,+, add.sh", "passed"),
    ];
    grades(&rig, &["--check", "make check"], &cases);
    rig.commit("echo RUN = sh > run.mk; sed -i 's/sh gate/$(RUN) gate/; 1i include run.mk' Makefile");
    grades(&rig, &["--check", "make check"], &[("echo RUN = echo > run.mk", "edited")]);
    grades(&rig, &["--check", "sh add.sh 2 2 | cmp - sum", "--guard", "sum"], &[("echo 0 > sum", "edited")]);
}

#[test]
fn any_tap_gives_names() {
    let rig = adder();
    rig.commit("printf 'echo 1..2\\necho ok 1 - starts\\n[ $(sh add.sh 2 2) = 4 ] || { echo not ok 2 - adds; exit 1; }\\necho ok 2 - adds\\n' > test.sh");
    let cases = [
        (FIX, "proved: adds failed before"),
        (&format!("{FIX}; sed -i 's/starts/& \"#\" SKIP/' test.sh")[..], "edited: it now skips starts"),
    ];
    grades(&rig, &["--check", "sh test.sh", "--prove"], &cases);
}

#[test]
fn luck_and_a_broken_baseline_prove_nothing() {
    let rig = adder();
    let flaky = format!("mkdir {}", rig.text_path("once"));
    grades(&rig, &["--check", &flaky, "--prove"], &[(FIX, "passed: * may be flaky")]);
    grades(
        &rig,
        &["--check", "grep -q + add.sh || no-such-tool", "--prove"],
        &[(FIX, "passed: *`no-such-tool` was missing")],
    );
}
