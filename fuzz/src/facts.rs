//! What must hold of every decoder's output.

use std::{path::Path, sync::LazyLock};

use spine_core::{CycleId, Event, Fact, Payload, Seq, Time, event_summary::EventSummary};
use spine_ledger::{Ledger, PricingConfig};

pub const NOW: Time = Time::from_micros(1_769_256_000_000_000);

pub static LEDGER: LazyLock<Ledger> =
    LazyLock::new(|| Ledger::new(Path::new("/dev/null"), PricingConfig::default()));

pub fn fact(number: usize, at: Time, payload: &Payload) -> Fact {
    let fact = Fact::once(CycleId::of_session("fuzz"), &number.to_string(), at, payload);
    assert!(fact.payload().is_some(), "it cannot be read back: {fact:?}");
    fact
}

/// Each can be exported and imported, and shown in a terminal. Together they can be counted, in any order.
pub fn check(facts: Vec<Fact>) {
    for fact in &facts {
        let exported = Fact { data: Default::default(), ..fact.clone() };
        assert_eq!(
            serde_json::from_value::<Fact>(serde_json::to_value(&exported).unwrap()).unwrap(),
            exported
        );
        assert!(!EventSummary::of(fact).text.contains(char::is_control));
    }
    let mut events =
        Vec::from_iter(facts.into_iter().zip(1..).map(|(fact, seq)| Event { seq: Seq(seq), fact }));
    // As a timeline would, this keeps one of each id.
    events.sort_by_key(|event| event.id.0);
    events.dedup_by_key(|event| event.id);
    let spend = LEDGER.spend_of(&events).unwrap();
    events.reverse();
    assert_eq!(LEDGER.spend_of(&events).unwrap(), spend);
}
