use proptest::{prelude::*, test_runner::RngSeed};
use spine_core::{Time, TraceId};

use super::{Obstacle::*, *};
use crate::provider_wait::Candidate;

const NOW: Time = Time::from_micros(10);

const RESET: Time = Time::from_micros(99);

fn id(number: usize) -> CycleId {
    TraceId((number as u128).to_be_bytes()).into()
}

/// From words such as `/app agent=b parent=0`.
fn cycle(number: usize, words: &str) -> Waiting {
    let needs = Needs { agent: "a".into(), ..Needs::default() };
    let mut cycle = Waiting { provider: ProviderWait::default(), ..Waiting::new(id(number), needs) };
    for word in words.split_whitespace() {
        let needs = &mut cycle.needs;
        match word.split_once('=') {
            None if word == "worktree" => needs.in_worktree = true,
            None if word == "paused" => needs.paused = true,
            None if word == "asks" => cycle.awaits_answer = true,
            None => needs.folder = Some(word.into()),
            Some(("agent", name)) => needs.agent = name.into(),
            Some(("model", name)) => needs.model = Some(name.into()),
            Some(("is", other)) => cycle.id = id(other.parse().unwrap()),
            Some(("tries", time)) => {
                cycle.provider.gives_up_at = Some(Time::from_micros(time.parse().unwrap()))
            }
            Some(("talk", name)) => needs.conversation = Some(name.into()),
            Some(("after", other)) => cycle.after.push(id(other.parse().unwrap())),
            Some(("at", time)) => cycle.not_before = Some(Time::from_micros(time.parse().unwrap())),
            Some((_, other)) => {
                needs.ancestors.push(id(other.parse().unwrap()));
                needs.parent = needs.ancestors.last().copied();
            }
        }
    }
    cycle
}

fn limits(max_running: usize) -> Limits {
    let hold = |agent: &str, model: Option<&str>| Hold {
        agent: agent.into(),
        model: model.map(Into::into),
        cause: Cause::UsageLimit,
        since: NOW,
        until: RESET,
    };
    Limits {
        max_running,
        by_agent: [("one".to_owned(), 1)].into(),
        holds: vec![hold("limited", None), hold("a", Some("big"))],
    }
}

/// Cycles are numbered from 0, the running ones first.
fn planned(max_running: usize, running: &[&str], waiting: &[&str]) -> Vec<Option<Obstacle>> {
    let mut all = running.iter().chain(waiting).enumerate().map(|(number, words)| cycle(number, words));
    let running = all.by_ref().take(running.len()).map(|cycle| (cycle.id, cycle.needs)).collect();
    plan(&all.collect::<Vec<_>>().iter().collect::<Vec<_>>(), &running, &limits(max_running), NOW)
}

#[test]
fn a_limited_agents_cycles_wait_and_hold_up_no_other() {
    let limited = Some(Provider(Cause::UsageLimit, RESET));
    let waiting = [
        "/app agent=limited",
        "/app model=big",
        "/app model=small",
        "agent=limited tries=10",
        "agent=limited tries=20",
    ];
    assert_eq!(
        planned(9, &[], &waiting),
        [limited, limited, None, None, Some(Provider(Cause::UsageLimit, Time::from_micros(20)))]
    );
}

#[test]
fn a_paused_cycle_keeps_its_folder_and_gives_up_its_place() {
    assert_eq!(
        planned(1, &["/app paused"], &["/app is=0 asks", "/app", "/other"]),
        [Some(Answer), Some(Folder), None]
    );
    assert_eq!(
        planned(1, &["/app paused"], &["/app is=0", "/app", "/other"]),
        [None, Some(Folder), Some(HostIsFull)]
    );
    assert_eq!(planned(1, &["/app paused", "/other"], &["/app is=0"]), [Some(HostIsFull)]);
}

#[test]
fn the_first_free_agent_is_chosen_or_else_the_first_to_be_free() {
    let mut holds = limits(1).holds;
    holds.push(Hold { agent: "soon".into(), until: Time::from_micros(20), ..holds[0].clone() });
    for (agents, chosen) in [("a b", "a"), ("limited b a", "b"), ("limited soon", "soon")] {
        let mut waiting = cycle(0, "");
        waiting.provider.candidates =
            agents.split(' ').map(|agent| Candidate { agent: agent.into(), model: None }).collect();
        waiting.choose_agent(&holds);
        assert_eq!(waiting.needs.agent, chosen);
    }
}

#[test]
fn folders_are_taken_in_turn() {
    assert_eq!(planned(9, &[], &["/app", "/app", "/apple", ""]), [None, Some(Folder), None, None]);
    assert_eq!(planned(9, &["/app"], &["/app/sub", "/"]), [Some(Folder), Some(Folder)]);
    assert_eq!(planned(9, &["/home"], &["/home/w/1 worktree", "/home/w/1 worktree"]), [None, Some(Folder)]);
    assert_eq!(planned(9, &["/home/w/1 worktree"], &["/home"]), [None]);
}

#[test]
fn a_cycle_in_a_parent_folder_is_not_overtaken_by_later_ones_below_it() {
    assert_eq!(planned(9, &["/all/a"], &["/all", "/all/b", "/other"]), [Some(Folder), Some(Folder), None]);
}

#[test]
fn places_go_to_the_oldest_that_can_use_them() {
    assert_eq!(planned(2, &["/a"], &["/a", "/b", "/c"]), [Some(Folder), None, Some(HostIsFull)]);
    assert_eq!(
        planned(9, &["agent=one"], &["/a agent=one", "/a", "/b"]),
        [Some(AgentIsFull), Some(Folder), None]
    );
    assert_eq!(planned(9, &["talk=x"], &["talk=x", "talk=y"]), [Some(Conversation), None]);
}

#[test]
fn waiting_for_a_cycle_holds_nobody_up_and_waiting_for_a_time_keeps_its_turn() {
    assert_eq!(planned(9, &[], &["/a after=7", "/a"]), [Some(Cycle(id(7))), None]);
    assert_eq!(planned(9, &[], &["/a at=11", "/a", "/b at=10"]), [Some(Time), Some(Folder), None]);
}

#[test]
fn descendants_use_what_their_running_ancestors_hold() {
    let waiting = ["/app", "/app agent=one parent=0", "/app parent=0", "/b parent=0"];
    assert_eq!(
        planned(1, &["/app agent=one"], &waiting),
        [Some(Folder), None, Some(Folder), Some(ParentIsFull)]
    );
    // The grandchild goes ahead of its uncle, which waits for the cycle that waits for the grandchild.
    let running = ["/app", "/app parent=0"];
    assert_eq!(planned(9, &running, &["/app parent=0", "/app parent=0 parent=1"]), [Some(Folder), None]);
    // A child does not walk into a stranger's folder, and one whose parent has ended is like any other.
    assert_eq!(planned(9, &["/all/a", "/all/b"], &["/all parent=0"]), [Some(Folder)]);
    assert_eq!(planned(1, &["/a"], &["/b parent=9"]), [Some(HostIsFull)]);
}

fn overlap(a: &Needs, b: &Needs) -> bool {
    let inside = |inner: &Needs, outer: &Needs| {
        let folders = inner.folder.as_ref().zip(outer.folder.as_ref());
        folders.is_some_and(|(one, other)| one == other || (!inner.in_worktree && one.starts_with(other)))
    };
    inside(a, b) || inside(b, a) || (a.conversation.is_some() && a.conversation == b.conversation)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// Plays a whole queue to its end, with cycles finishing in any order.
    #[test]
    fn every_cycle_runs_within_the_limits_and_in_its_turn(
        most in 1..4_usize,
        drawn in prop::collection::vec(("(|/a|/a/x|/a/y|/b|/a/w worktree)( agent=one)?( talk=t)?", any::<prop::sample::Index>(), any::<bool>()), 1..25),
    ) {
        let draw = |(number, (words, earlier, waits)): (usize, &(String, prop::sample::Index, bool))| {
            let after = if *waits && number > 0 { format!(" after={}", earlier.index(number)) } else { String::new() };
            cycle(number, &(words.clone() + &after))
        };
        let (mut waiting, mut running): (Vec<Waiting>, _) = (drawn.iter().enumerate().map(draw).collect(), Running::new());
        for (_, ending, _) in &drawn {
            let obstacles = plan(&waiting.iter().collect::<Vec<_>>(), &running, &limits(most), NOW);
            let mut left: Vec<Waiting> = Vec::new();
            for (cycle, obstacle) in waiting.into_iter().zip(obstacles) {
                let ready = left.iter().filter(|older| older.after.is_empty()).map(|older| &older.needs);
                let is_free = cycle.after.is_empty() && !running.values().chain(ready).any(|other| overlap(other, &cycle.needs));
                let has_room = running.len() < most
                    && !(cycle.needs.agent == "one" && running.values().any(|other| other.agent == "one"));
                prop_assert_eq!(obstacle.is_none(), is_free && has_room, "{:?} has {:?}", cycle, obstacle);
                match obstacle {
                    None => drop(running.insert(cycle.id, cycle.needs)),
                    Some(_) => left.push(cycle),
                }
            }
            prop_assert!(!running.is_empty(), "nothing runs, and {} wait", left.len());
            let finished = *running.keys().nth(ending.index(running.len())).unwrap();
            running.remove(&finished);
            for cycle in &mut left {
                cycle.after.retain(|earlier| *earlier != finished);
            }
            waiting = left;
        }
        prop_assert!(waiting.is_empty() && running.is_empty());
    }
}
