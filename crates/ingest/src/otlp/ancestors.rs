//! Tells each span's report which span above it may report the same call again.

use std::collections::{HashMap, HashSet};

use spine_core::{
    Fact,
    kinds::{LlmReported, OtelSpan},
};

/// Ends a climb through parents that go round in a circle.
const MAX_DEPTH: usize = 100;

/// Sets [`LlmReported::ancestor`], as far as one request's spans show it.
pub fn add_ancestors(facts: &mut [Fact]) {
    let (mut parents, mut with_usage) = (HashMap::new(), HashSet::new());
    for fact in facts.iter() {
        if fact.kind == OtelSpan::KIND {
            parents.insert((fact.trace_id, fact.span_id), fact.parent_id);
        } else {
            with_usage.insert((fact.trace_id, fact.span_id));
        }
    }
    for fact in facts.iter_mut().filter(|fact| fact.kind == LlmReported::KIND) {
        let mut above = fact.parent_id;
        for _ in 0..MAX_DEPTH {
            match parents.get(&(fact.trace_id, above)) {
                Some(Some(next)) if !with_usage.contains(&(fact.trace_id, above)) => above = Some(*next),
                _ => break,
            }
        }
        if above != fact.parent_id {
            fact.data.insert("ancestor".to_owned(), serde_json::json!(above));
        }
    }
}
