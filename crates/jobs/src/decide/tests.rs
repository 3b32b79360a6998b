use proptest::{prelude::*, test_runner::RngSeed};
use spine_core::{
    Request, Time, TraceId,
    changes::{Changes, FileChange, FileStatus},
    job::{JobOptions, MergePolicy},
    kinds::{JobExamined, JobQueued},
};

use super::*;

/// How one cycle ends: whether its runner is lost, its grade, the size of its change, and what it says as a reviewer.
type Luck = (bool, Grade, u64, &'static str);

const SHIP: &str = r#"{"verdict": "ship"}"#;
const REVISE: &str = r#"{"verdict": "revise", "findings": [{"text": "no"}]}"#;

/// The cycle, grade and verdict of what it would merge, or else its reason; and the steps that it took.
type Played = (Result<(usize, Grade, Option<Verdict>), Option<Reason>>, Vec<Role>);

fn play(attempts: usize, luck: &[Luck]) -> Played {
    let options = JobOptions {
        attempts: Some(attempts),
        review_with: Some("r".into()),
        merge: Some(MergePolicy::Auto),
        ..JobOptions::default()
    };
    let queued = JobQueued {
        request: Request { agent: Some("b".into()), ..Request::default() },
        options,
        ..JobQueued::default()
    };
    let (mut job, mut outcomes) =
        (Job::new(TraceId([0; 16]).into(), Time::from_micros(0), queued), Outcomes::new());
    let luck_of = |cycle: CycleId| luck[usize::from(cycle.trace().0[0]) % luck.len()];
    let end = loop {
        assert!(job.steps.len() < 100, "it never stops");
        let new = match decide(&job, &outcomes) {
            Next::Begin(role) => Vec::from_iter((0..attempts).map(|attempt| NewStep::first(role, attempt))),
            Next::Start(new) => new,
            Next::Submit(step) => {
                let (is_lost, grade, _, answer) = luck_of(step.cycle);
                let reason = match grade {
                    _ if is_lost => Some(Reason::RunnerLost),
                    Grade::Failed if step.role.builds() => Some(Reason::CheckFailed),
                    Grade::Edited if step.role.builds() => Some(Reason::WeakEvidence),
                    _ => None,
                };
                let status = if reason.is_some() { Status::Failed } else { Status::Completed };
                let commit = Some(step.cycle.to_string());
                outcomes.insert(
                    step.cycle,
                    Outcome {
                        ignored: Vec::new(),
                        status,
                        reason,
                        error: None,
                        grade,
                        base: String::new(),
                        commit,
                        answer: answer.into(),
                    },
                );
                continue;
            }
            Next::Examine(work) => {
                let (cycle, lines) = (work.step.cycle, luck_of(work.step.cycle).2);
                let file = FileChange {
                    path: "a".into(),
                    status: FileStatus::Added,
                    added: Some(lines),
                    removed: None,
                };
                let changes =
                    Changes { files: Vec::from_iter((lines > 0).then_some(file)), ..Changes::default() };
                job.examined.push(JobExamined { cycle, changes, conflicts: Vec::new(), concern: None });
                continue;
            }
            Next::Stop(state) => break Err(state.reason),
            Next::Land(Landing { work, is_to_merge: true, .. }) => {
                break Ok((usize::from(work.step.cycle.trace().0[0]), work.outcome.grade, work.verdict()));
            }
            Next::Land(_) => break Err(None),
            _ => unreachable!(),
        };
        for NewStep { role, attempt, lost, feedback } in new {
            job.steps.push(JobStep {
                cycle: TraceId([job.steps.len() as u8; 16]).into(),
                role,
                attempt,
                commands: 0,
                lost,
                feedback,
            });
        }
    };
    (end, job.steps.iter().map(|step| step.role).collect())
}

#[test]
fn the_best_grade_wins_then_the_verdict_then_the_smaller_change() {
    let built = |grade, lines| (false, grade, lines, "");
    let said = |answer| (false, Grade::None, 0, answer);
    let winner = |luck: &[Luck]| play(2, luck).0.map(|(cycle, ..)| cycle);
    assert_eq!(winner(&[built(Grade::Tested, 1), built(Grade::Proved, 9), said(SHIP)]), Ok(1));
    assert_eq!(winner(&[built(Grade::Tested, 1), built(Grade::Tested, 9), said(REVISE), said(SHIP)]), Ok(1));
    assert_eq!(winner(&[built(Grade::Tested, 9), built(Grade::Tested, 1), said(SHIP), said(SHIP)]), Ok(1));
    assert_eq!(winner(&[built(Grade::Tested, 9), built(Grade::Proved, 0), said(SHIP)]), Ok(0));
}

#[test]
fn rounds_and_lost_runners_are_bounded() {
    use Role::{Fix, Implement, Review};
    let vetoed = (Err(Some(Reason::ReviewRejected)), vec![Implement, Review, Fix, Review, Fix, Review]);
    assert_eq!(play(1, &[(false, Grade::Proved, 1, REVISE)]), vetoed);
    assert_eq!(play(1, &[(true, Grade::None, 1, "")]), (Err(Some(Reason::RunnerLost)), vec![Implement; 3]));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_job_stops_and_merges_only_what_is_tested_and_approved(
        attempts in 1..4_usize,
        luck in prop::collection::vec((
            prop::bool::weighted(0.15),
            prop::sample::select(vec![Grade::None, Grade::Failed, Grade::Edited, Grade::Passed, Grade::Tested, Grade::Proved]),
            0..4_u64,
            prop::sample::select(vec![SHIP, REVISE, "REJECT"]),
        ), 1..30),
    ) {
        if let (Ok((cycle, grade, verdict)), _) = play(attempts, &luck) {
            let (is_lost, _, lines, _) = luck[cycle % luck.len()];
            prop_assert!(grade >= Grade::Tested && verdict == Some(Verdict::Ship) && !is_lost && lines > 0);
        }
    }
}
