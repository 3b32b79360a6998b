//! Counting a few reports at a time must give what counting them all at once does.

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use spine_core::{EventId, Fact, SpanId, Spend, TraceId};

use super::*;
use crate::Ledger;

fn at(second: u8) -> Time {
    Time::from_seconds(1_798_000_000 + 10 * i64::from(second))
}

fn cycle(number: u8) -> CycleId {
    TraceId([number + 1; 16]).into()
}

fn fact(number: usize, second: u8, kind: &str, trace: Option<TraceId>, data: Value) -> Fact {
    let (at, data) = (at(second), data.as_object().unwrap().clone());
    let id = EventId::derive(at, &[&number.to_le_bytes()]);
    Fact { id, at, kind: kind.to_owned(), trace_id: trace, span_id: None, parent_id: None, data }
}

/// Every field is drawn from a few values, so that reports often meet under each rule.
fn report(number: usize, dice: [u8; 16]) -> Fact {
    let some = |index: usize, one_in: u8, values: u8| {
        dice[index].is_multiple_of(one_in).then_some(dice[index] / one_in % values)
    };
    let name = |index, one_in, values, prefix: &str| {
        some(index, one_in, values).map(|value| format!("{prefix}{value}"))
    };
    let (source, second) =
        (["wire", "log", "otlp.log", "otlp.span", "otlp.span"][usize::from(dice[0] % 5)], dice[1] % 12);
    let unread = dice[15] < 12;
    let data = json!({
        "source": source,
        "model": name(2, 1, 2, "model-"),
        "usage": {"input": if unread { 0 } else { 100 * (1 + u64::from(dice[3] % 3)) }},
        "usage_is_unread": unread,
        "session_id": (dice[4] > 50).then(|| format!("s{}", dice[4] % 3)),
        "turn_id": name(5, 3, 2, "t"),
        "response_id": name(6, 3, 4, "a-response-with-a-long-id-"),
        "running_total": some(7, 3, 2),
        "forked_from": name(8, 4, 5, "s").map(|session| json!({"session_id": session, "at": at(6)})),
        "began": some(9, 2, 4).map(|length| at(second.saturating_sub(length))),
        "extent": some(10, 3, 2).map(|extent| ["sum", "part"][usize::from(extent)]),
        "ancestor": some(11, 5, 5).map(|span| SpanId([span + 1; 8])),
        "agent_price": (dice[12] < 20).then(|| json!({"usage": {"input": 1000}, "usd": 1})),
    });
    let trace = (!dice[12].is_multiple_of(4)).then(|| cycle(4 + dice[12] % 2).trace());
    let span = |index, one_in| some(index, one_in, 5).map(|span| SpanId([span + 1; 8]));
    Fact { span_id: span(13, 1), parent_id: span(14, 2), ..fact(number, second, "llm.reported", trace, data) }
}

/// Two cycles, each with one turn of one session.
fn cycles() -> (Vec<Fact>, Vec<Claim>) {
    let (mut facts, mut claims) = (Vec::new(), Vec::new());
    for (number, from, until) in [(0, 2, 5), (1, 7, 9)] {
        let (cycle, session, turn) = (cycle(number), format!("s{number}"), format!("t{number}"));
        facts.extend([
            fact(100, from, "cycle.queued", Some(cycle.trace()), json!({"agent": "builder"})),
            fact(
                101,
                from,
                "turn.started",
                Some(cycle.trace()),
                json!({"session_id": session, "turn_id": turn}),
            ),
            fact(102, until, "cycle.finished", Some(cycle.trace()), json!({"status": "completed"})),
        ]);
        claims.push(Claim { from: Some(at(from)), until: Some(at(until)), cycle, session, turn: Some(turn) });
    }
    (facts, claims)
}

fn scene() -> impl Strategy<Value = Vec<Fact>> {
    let facts = |dice: Vec<[u8; 16]>| {
        Vec::from_iter(
            dice.into_iter().enumerate().map(|(number, dice)| report(number, dice)).chain(cycles().0),
        )
    };
    vec(any::<[u8; 16]>(), 2..24).prop_map(facts).prop_shuffle()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn counting_a_few_at_a_time_gives_what_counting_all_at_once_does(facts in scene(), batch in 1..4usize) {
        let folder = tempfile::tempdir().unwrap();
        let timeline = Timeline::open(folder.path(), Default::default()).unwrap();
        let ledger = Ledger::new(folder.path(), Default::default());
        for facts in facts.chunks(batch) {
            timeline.append(facts.to_vec()).unwrap();
            ledger.catch_up(&timeline).unwrap();
        }
        let events = timeline.read(&Query::default()).unwrap();
        let reports = Vec::from_iter(events.iter().filter_map(Report::of));
        let context = Context { claims: cycles().1, ..Context::of(&reports) };
        let row = |call: Call| json!([call.seq, call.cycle.map(|cycle| cycle.to_string()), call.report.session_id, call.sources]).to_string();
        let wanted = BTreeSet::from_iter(count_once(reports, context).into_iter().map(row));
        let mut stored = BTreeSet::new();
        timeline.sql("SELECT seq, ulid(cycle), session, sources FROM derived.calls", |_, row| Ok(stored.insert(json!(row).to_string()))).unwrap();
        prop_assert_eq!(stored, wanted);
        let sums = ledger.read_index(&timeline, |index| {
            let mut sums = [Spend::default(); 2];
            index.spent_in(at(0).minus(std::time::Duration::from_secs(9000))..LATEST, |row| sums[0] += row.figures.spend)?;
            index.totals_in(at(0).minus(std::time::Duration::from_secs(9000))..LATEST, |row| sums[1] += row.figures.spend)?;
            Ok(sums)
        });
        prop_assert_eq!(sums.unwrap(), [ledger.spend_of(&events).unwrap(); 2]);
    }
}

#[test]
fn a_new_call_is_counted_with_none_of_its_sessions_others() {
    let folder = tempfile::tempdir().unwrap();
    let timeline = Timeline::open(folder.path(), Default::default()).unwrap();
    let ledger = Ledger::new(folder.path(), Default::default());
    let call = |number: usize, source: &str| {
        let id = (source == "wire").then(|| format!("r{number}"));
        let data =
            json!({"source": source, "session_id": "s", "response_id": id, "usage": {"input": number}});
        fact(2 * number + source.len() % 2, 1, "llm.reported", None, data)
    };
    timeline
        .append((1..50).flat_map(|number| [call(number, "wire"), call(number, "log")]).collect())
        .unwrap();
    let prices = ledger.prices().1;
    let gathered = ledger
        .read_index(&timeline, |index| Ok(Recount::new(index, &timeline, &prices).gather(Seq(7))?.len()));
    assert_eq!(gathered.unwrap(), 2);
}
