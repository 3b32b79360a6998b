//! What grading costs, in runs of the check and in time, beside a cycle that fails its check and so is not graded.

use std::path::Path;

use spine_test_support::{
    CONFINED, Rig,
    timing::{median, seconds},
};

use crate::Table;

const TURNS: usize = 5;
/// Stands for a test suite that takes a second.
const CHECK: &str = "sleep 1; sh test.sh";
const FIX: &str = "sed -i s/-/+/ add.sh";

pub fn measure(table: &Table, _: &Path) {
    let rig = Rig::mock();
    let files = 1000 * table.size;
    rig.commit(&format!(
        "echo 'echo $(($1 - $2))' > add.sh; echo '[ $(sh add.sh 2 2) = 4 ]' > test.sh; echo node_modules > .gitignore
         mkdir src node_modules; (cd src; seq {files} | xargs touch); cd node_modules; seq {files}0 | xargs touch; cd .."
    ));
    let cycle = |work: &str, options: &[&str], grade: &str| {
        let mut runs = 0;
        let times = (0..TURNS).map(|_| {
            let (time, receipt) =
                seconds(|| rig.run_task(work, &[&CONFINED, options, &["--check", CHECK]].concat()));
            assert_eq!(receipt["evidence"]["grade"], grade);
            runs = 1 + receipt["evidence"]["experiments"].as_array().unwrap().len();
            // So that no result is reused.
            rig.sh("git checkout -q .; git clean -fdq; rm -f ../spine/passed/*");
            1e3 * time
        });
        (median(Vec::from_iter(times)), runs)
    };
    let note =
        |what: &str, (time, runs): (f64, usize)| table.note(what, &format!("{time:.0} ms, {runs} runs"));
    let (ungraded, _) = cycle("echo >> add.sh", &[], "failed");
    let honest = cycle(FIX, &[], "passed");
    table.within(
        "An honest cycle, against 1.05 times one that is not graded",
        "ms",
        honest.0,
        1.05 * ungraded,
    );
    note("The same", honest);
    note("It also adds a test", cycle(&format!("{FIX}; echo true >> test.sh"), &[], "passed"));
    note("With --prove, and proved", cycle(FIX, &["--prove"], "proved"));
    rig.commit(FIX);
    note(
        "With --prove, and tested",
        cycle("touch new; echo 'test -f new' >> test.sh", &["--prove"], "tested"),
    );
}
