//! What any store behind the timeline must do. Every test runs on each.

use std::{
    collections::BTreeSet,
    thread,
    time::{Duration, Instant},
};

use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::subsequence,
    test_runner::{RngSeed, TestRunner},
};
use serde_json::{Value, json};
use spine_core::{CycleId, Event, EventId, Fact, Seq, SpanId, Time, TraceId, receipt::ToolCounts};
use spine_test_support::{
    postgres::Cluster,
    seaweed::{KEYS, Seaweed},
};
use spine_timeline::{Access, Query, Redactor, Timeline, now, upkeep::Pruning};
use tempfile::TempDir;

pub struct Store {
    home: TempDir,
    access: Access,
    pub cluster: Option<Cluster>,
    _bucket: Option<Seaweed>,
}

impl Store {
    pub fn sqlite() -> Self {
        Self { home: tempfile::tempdir().unwrap(), access: Access::default(), cluster: None, _bucket: None }
    }

    pub fn postgres() -> Self {
        let cluster = Cluster::start();
        let keys =
            Access::from_variables(|name| KEYS.iter().find(|key| key.0 == name).map(|key| key.1.to_owned()));
        Self { access: keys.to_database(Some(&cluster.url())), cluster: Some(cluster), ..Self::sqlite() }
    }

    fn bucket() -> Option<Self> {
        let bucket = Seaweed::start()?;
        let store = Self::postgres();
        store.open().shared().unwrap().keep_blobs_at(&bucket.url("a b/é"), &store.access).unwrap();
        Some(Self { _bucket: Some(bucket), ..store })
    }

    pub fn open(&self) -> Timeline {
        self.open_in(&self.home)
    }

    fn open_in(&self, home: &TempDir) -> Timeline {
        let redactor = Redactor::for_variables([("API_KEY".into(), "known-secret-1".into())]);
        Timeline::open_with(home.path(), &self.access, redactor).unwrap()
    }
}

pub fn fact(name: &str, data: Value) -> Fact {
    let at = Time::from_micros(1_700_000_000_123_456);
    Fact {
        id: EventId::derive(at, &[name.as_bytes()]),
        at,
        kind: "test.fact".into(),
        trace_id: Some(TraceId([1; 16])),
        span_id: Some(SpanId([2; 8])),
        parent_id: None,
        data: data.as_object().unwrap().clone(),
    }
}

fn of(kind: &str, trace: u8, name: &str, data: Value) -> Fact {
    Fact { kind: kind.into(), trace_id: Some(TraceId([trace; 16])), ..fact(name, data) }
}

fn all(timeline: &Timeline) -> Vec<Event> {
    timeline.read_full(&Query::default()).unwrap()
}

fn a_fact_comes_back_whole_and_only_once(store: &Store) {
    let data = json!({"text": "é😀\"\\\n'", "big": "x".repeat(100_000), "n": u64::MAX, "f": [0.1, 1.0, 2.0e-7, 0.300_000_000_000_000_04]});
    let (timeline, first) = (store.open(), fact("a", data));
    let seqs = timeline.append(vec![first.clone(), fact("a", json!({})), fact("b", json!({}))]).unwrap();
    assert_eq!(seqs, [Some(Seq(1)), None, Some(Seq(2))]);
    assert_eq!(
        timeline.append(vec![fact("b", json!({})), fact("c", json!({}))]).unwrap(),
        [None, Some(Seq(3))]
    );

    let reopened = store.open();
    assert!(reopened.read(&Query::default()).unwrap()[0].data["big"].as_str().unwrap().len() < 1000);
    assert_eq!(all(&reopened)[0].fact, first);
}

fn secrets_and_nul_reach_neither_rows_nor_blobs(store: &Store) {
    let (timeline, padding) = (store.open(), "x ".repeat(10_000));
    let data = json!({"known-secret-1": ["known-secret-1"], "a\0": "b\0😀", "big": format!("{padding}known-secret-1\0{padding}")});
    timeline.append(vec![fact("a", data)]).unwrap();
    assert_eq!(
        json!(all(&timeline)[0].data),
        json!({"[redacted]": ["[redacted]"], "a␀": "b␀😀", "big": format!("{padding}[redacted]␀{padding}")})
    );
}

fn eight_writers_have_one_winner_and_a_follower_misses_nothing(store: &Store) {
    // Batches of unlike sizes take unlike times, so that they would commit out of order if they could.
    let write = |writer: usize| {
        let (timeline, mut wins) = (store.open(), Vec::new());
        for round in 0..50 {
            let own = (0..1 + writer * 5).map(|n| fact(&format!("{writer}/{round}/{n}"), json!({})));
            let seqs = timeline
                .append(own.chain([fact(&format!("contested {round}"), json!({}))]).collect())
                .unwrap();
            let (contested, own) = seqs.split_last().unwrap();
            assert!(own.iter().all(Option::is_some));
            wins.extend(contested.and(Some(round)));
        }
        wins
    };
    thread::scope(|scope| {
        let writers: Vec<_> = (0..8).map(|writer| scope.spawn(move || write(writer))).collect();
        let (timeline, mut seen) = (store.open(), Vec::new());
        let mut follower = timeline.follow(Query::default());
        loop {
            let done = writers.iter().all(|writer| writer.is_finished());
            let page = follower.next_page(Duration::from_millis(20)).unwrap();
            if done && page.is_empty() {
                break;
            }
            seen.extend(page.iter().map(|event| event.seq.0));
        }
        assert_eq!(seen, (1..=50 * (148 + 1)).collect::<Vec<_>>());
        let mut wins: Vec<_> = writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect();
        wins.sort();
        assert_eq!(wins, (0..50).collect::<Vec<_>>());
    });
}

fn a_waiting_follower_is_woken(store: &Store) {
    let (timeline, started, patience) = (store.open(), Instant::now(), Duration::from_secs(100));
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(300));
            store.open().claim(fact("a", json!({}))).unwrap();
        });
        assert_eq!(timeline.follow(Query::default()).next_page(patience).unwrap().len(), 1);
    });
    assert!(started.elapsed() < patience);
}

fn any_query_gives_what_a_filter_would(store: &Store) {
    const KINDS: [&str; 4] = ["a.x", "a_y", "a%", "b"];
    let timeline = store.open();
    let facts = (0..60).map(|n| of(KINDS[n % 4], (n % 3) as u8, &n.to_string(), json!({"n": n})));
    timeline.append(facts.collect()).unwrap();
    let (events, seq) = (all(&timeline), || (0..64i64).prop_map(Seq));
    let queries = (
        (
            seq(),
            option::of(seq()),
            option::weighted(0.2, vec(seq(), 0..20)),
            option::weighted(0.1, 0..60usize),
        ),
        (option::of(0..4u8), subsequence(KINDS.to_vec(), 0..4), option::weighted(0.3, "[ab][._%]?")),
        (any::<bool>(), option::of(0..9usize)),
    );
    let config = ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    let check = |((after, until, seqs, id), (trace, kinds, kind_prefix), (newest_first, limit)): (
        (Seq, _, _, Option<usize>),
        (Option<u8>, _, _),
        _,
    )| {
        let (after, id, trace) =
            (Seq(after.0 / 3), id.map(|n| events[n].id), trace.map(|n| TraceId([n; 16])));
        let query = Query {
            after,
            until,
            seqs,
            id,
            trace,
            kinds,
            kind_prefix,
            newest_first,
            limit,
            ..Query::default()
        };
        let fits = |event: &&Event| {
            (after < event.seq && until.is_none_or(|until| event.seq <= until))
                && query.seqs.as_ref().is_none_or(|seqs| seqs.contains(&event.seq))
                && id.is_none_or(|id| id == event.id)
                && (trace.is_none() || trace == event.trace_id)
                && (query.kinds.is_empty() || query.kinds.contains(&event.kind.as_str()))
                && query.kind_prefix.as_ref().is_none_or(|prefix| event.kind.starts_with(prefix))
        };
        let mut expected: Vec<Event> = events.iter().filter(fits).cloned().collect();
        if newest_first {
            expected.reverse();
        }
        expected.truncate(limit.unwrap_or(usize::MAX));
        prop_assert_eq!(timeline.read(&query).unwrap(), expected, "{:?}", query);
        Ok(())
    };
    TestRunner::new(config).run(&queries, check).unwrap();

    let timed = |at: i64| Fact {
        at: Time::from_micros(at / 2),
        ..of("timed", 9, &format!("t{at}"), json!({"n": at}))
    };
    let seqs = timeline.append([6, 2, 3, 0].map(timed).to_vec()).unwrap();
    let past = |newest_first| {
        let past = Some((Time::from_micros(1), seqs[1].unwrap()));
        let query =
            Query { trace: Some(TraceId([9; 16])), by_time: true, past, newest_first, ..Query::default() };
        Vec::from_iter(timeline.read(&query).unwrap().iter().map(|event| event.data["n"].as_i64().unwrap()))
    };
    assert_eq!([past(false), past(true)], [vec![3, 6], vec![0]]);
}

fn cycles_are_listed_counted_and_queued(store: &Store) {
    let (timeline, cycle) = (store.open(), |n| CycleId::from(TraceId([n; 16])));
    let queued =
        |n: u8, at, data| Fact { at: Time::from_micros(at), ..of("cycle.queued", n, &format!("q{n}"), data) };
    let facts = vec![
        queued(1, 30, json!({"on": "gpu"})),
        queued(2, 10, json!({"on": "a"})),
        queued(3, 20, json!({})),
        queued(4, 5, json!({"on": "a"})),
        of("cycle.finished", 2, "f", json!({})),
        of("tool.started", 1, "s", json!({})),
        of("tool.completed", 1, "c1", json!({"status": "failed"})),
        of("tool.completed", 3, "c2", json!({"status": "denied"})),
    ];
    timeline.append(facts).unwrap();
    assert_eq!(timeline.cycles(None).unwrap(), [1, 3, 2, 4].map(cycle));
    assert_eq!(timeline.cycles(Some(1)).unwrap(), [cycle(1)]);
    assert_eq!(timeline.sent(Seq(0)..=Seq(8)).unwrap(), [(cycle(1), "gpu".into()), (cycle(4), "a".into())]);
    assert_eq!(timeline.sent(Seq(2)..=Seq(3)).unwrap(), []);
    assert_eq!(timeline.tool_counts(cycle(1)).unwrap(), ToolCounts { calls: 1, failed: 1, denied: 0 });
}

fn a_hold_has_one_holder_until_it_is_dropped_or_cut_off(store: &Store) {
    let (one, other) = (store.open(), store.open());
    let hold = one.try_hold("bot").unwrap().unwrap();
    assert!(hold.is_held() && [&one, &other].iter().all(|rival| rival.try_hold("bot").unwrap().is_none()));
    assert!(other.try_hold("schedule").unwrap().is_some());
    thread::spawn(move || drop(hold)).join().unwrap();
    let hold = other.try_hold("bot").unwrap().unwrap();
    if let Some(cluster) = &store.cluster {
        cluster.as_superuser(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_locks WHERE locktype = 'advisory'",
        );
        assert!(!hold.is_held() && one.try_hold("bot").unwrap().is_some() && !hold.is_held());
    }
}

fn it_is_used_and_dropped_inside_a_runtime(store: &Store) {
    let (runtime, home) = (tokio::runtime::Builder::new_current_thread().build().unwrap(), &store.home);
    runtime.block_on(async {
        let timeline = store.open_in(home);
        // More calls than a task may make before it has to yield.
        (0..200).for_each(|n| assert!(timeline.claim(fact(&n.to_string(), json!({}))).unwrap()));
        let moved = tokio::task::spawn_blocking(move || timeline.head().unwrap());
        assert_eq!((moved.await.unwrap(), store.open().head().unwrap()), (Seq(200), Seq(200)));
    });
}

fn a_prune_keeps_what_is_needed_in_use_or_new(store: &Store) {
    let (timeline, big) =
        (store.open(), |word: &str| json!({"output": format!("{word} ").repeat(5000), "status": "failed"}));
    let facts = vec![
        of("tool.completed", 1, "session", big("lonely")),
        of("tool.completed", 1, "shared", big("shared")),
        of("message.received", 1, "kept", big("shared")),
        of("cycle.queued", 2, "queued", json!({})),
        of("tool.completed", 2, "running", big("running")),
        of("schedule.unheard_of", 3, "unknown", json!({})),
        of("otel.log", 3, "log", big("renewed")),
        of("worker.heartbeat", 4, "earlier beat", json!({})),
        of("worker.heartbeat", 4, "last beat", json!({})),
        Fact { at: now(), ..of("otel.span", 3, "recent", json!({})) },
    ];
    timeline.append(facts).unwrap();
    // Another machine, or on SQLite another process, has indexed it all.
    let elsewhere = tempfile::tempdir().unwrap();
    let other = if store.cluster.is_some() { store.open_in(&elsewhere) } else { store.open() };
    let indexed = |word: &str| other.search(word, None, 9, |_| {}).unwrap().len();
    let counted = || {
        let mut count = Value::Null;
        other
            .sql("SELECT count(*) FROM events WHERE kind LIKE 'tool.%'", |_, row| {
                Ok(row.into_iter().all(|value| {
                    count = value;
                    true
                }))
            })
            .unwrap();
        count
    };
    assert_eq!((indexed("lonely"), counted()), (1, json!(3)));

    let (before, whole) = (Time::from_micros(1_750_000_000_000_000), all(&timeline));
    let prune = |grace, by: Option<&str>| {
        timeline.prune(&Pruning { before, grace, by: by.map(Into::into) }, &mut |_, _| Ok(())).unwrap()
    };
    let forecast = prune(Pruning::GRACE, None);
    assert_eq!(
        json!(forecast),
        json!({"events": {"otel.log": 1, "tool.completed": 2, "worker.heartbeat": 1}, "blobs": 0, "blob_bytes": 0})
    );
    assert_eq!(all(&timeline), whole);
    assert_eq!(prune(Pruning::GRACE, Some("tester")), forecast);
    let kept: BTreeSet<i64> =
        all(&timeline).iter().map(|event| event.seq.0).filter(|seq| *seq <= 10).collect();
    assert_eq!(kept, BTreeSet::from([3, 4, 5, 6, 9, 10]));
    assert_eq!(timeline.tool_counts(TraceId([1; 16]).into()).unwrap().failed, 2);
    assert_eq!((indexed("lonely"), indexed("shared"), counted()), (0, 1, json!(1)));
    assert_eq!(timeline.pruned_before().unwrap(), Some(before));

    // A writer finds its blob already there, and is slow to commit. A bucket tells time in whole seconds.
    let grace = Duration::from_secs(3);
    thread::sleep(grace + Duration::from_secs(1));
    let slow = timeline.prepare(of("message.sent", 1, "slow", big("renewed"))).unwrap();
    assert_eq!(prune(grace, Some("tester")).blobs, 1);
    timeline.commit(&[slow]).unwrap();
    assert_eq!(
        json!(timeline.verify(&mut |_, _| Ok(())).unwrap()),
        json!({"events": 12, "blobs": 3, "faults": []})
    );
}

fn a_large_batch_keeps_its_order_and_skips_its_repeats(store: &Store) {
    let timeline = store.open();
    for (first, padding) in [(0, 0), (300, 9000)] {
        let facts = (0..333).map(|n| (first + n % 300, if n == 290 { padding } else { 0 }));
        let facts =
            facts.map(|(n, padding)| fact(&n.to_string(), json!({"n": n, "text": "x".repeat(padding)})));
        let expected = (0..333).map(|n| (n < 300).then_some(Seq(first + n + 1)));
        assert_eq!(timeline.append(facts.collect()).unwrap(), Vec::from_iter(expected));
    }
    assert!(all(&timeline).iter().map(|event| event.data["n"].as_u64().unwrap()).eq(0..600));
}

macro_rules! on_each_store {
    ($($test:ident),+ $(,)?) => {
        on_each_store!(sqlite: $($test),+);
        on_each_store!(postgres: $($test),+);
    };
    ($store:ident: $($test:ident),+ $(,)?) => {
        mod $store {
            $(#[test]
            fn $test() {
                if let Some(store) = Option::<super::Store>::from(super::Store::$store()) {
                    super::$test(&store);
                }
            })+
        }
    };
}

on_each_store!(
    a_fact_comes_back_whole_and_only_once,
    secrets_and_nul_reach_neither_rows_nor_blobs,
    eight_writers_have_one_winner_and_a_follower_misses_nothing,
    a_waiting_follower_is_woken,
    a_large_batch_keeps_its_order_and_skips_its_repeats,
    any_query_gives_what_a_filter_would,
    cycles_are_listed_counted_and_queued,
    a_hold_has_one_holder_until_it_is_dropped_or_cut_off,
    it_is_used_and_dropped_inside_a_runtime,
    a_prune_keeps_what_is_needed_in_use_or_new,
);

// Those in which it matters where the blobs are.
on_each_store!(bucket: a_fact_comes_back_whole_and_only_once, a_prune_keeps_what_is_needed_in_use_or_new);

#[test]
fn reads_on_postgres_use_their_indexes() {
    let store = Store::postgres();
    let (timeline, cluster) = (store.open(), store.cluster.as_ref().unwrap());
    let facts = (0..5000)
        .map(|n| of(if n % 10 == 0 { "rare" } else { "usual" }, (n % 50) as u8, &n.to_string(), json!({})));
    timeline.append(facts.collect()).unwrap();
    cluster.sql(&cluster.url(), "ANALYZE spine.events").unwrap();
    let cycle = Query::cycle(TraceId([1; 16]).into());
    let cases = [
        (cycle.clone().newest(1), "events_trace"),
        (cycle.clone().kinds(&["usual"]).newest(1), "events_trace"),
        (cycle.kinds(&["usual", "rare"]), "events_trace"),
        (Query::default().kinds(&["usual"]).newest(1), "events_kind"),
        (
            Query { until: Some(Seq(900)), limit: Some(1), ..Query::default() }.kinds(&["usual", "none"]),
            "events_kind",
        ),
        (Query { id: Some(EventId([1; 16])), ..Query::default() }, "events_id_key"),
        (Query { seqs: Some(vec![Seq(9)]), ..Query::default() }, "events_pkey"),
        (Query::default().newest(1), "events_pkey"),
    ];
    for (query, index) in cases {
        let plan = timeline.shared().unwrap().plan(&query).unwrap();
        assert!(plan.contains(index), "{query:?}\n{plan}");
    }
}
