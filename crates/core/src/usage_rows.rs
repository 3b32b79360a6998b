//! What a receipt says about tokens and dollars.

use crate::{
    Estimate, Spend,
    row::Row,
    text::{counted, grouped},
    tone::Tone,
};

pub(crate) fn usage_rows(spend: Spend, estimates: &[Estimate]) -> Vec<Row> {
    if spend.usage.calls == 0 {
        return Vec::new();
    }
    let (tone, cost) = match spend.unknown_calls() {
        0 if spend.estimated_calls > 0 => (Tone::Plain, spend.cost_text()),
        0 => (Tone::Plain, format!("about {} at list prices", spend.priced())),
        unknown => (Tone::Warn, format!("no price is known for {}", counted(unknown, "call"))),
    };
    let tokens = spend.usage.tokens;
    let [prompt, cached, output] = [tokens.prompt(), tokens.cache_read, tokens.output].map(grouped);
    let calls = counted(spend.usage.calls, "model call");
    let usage = format!("{calls}, {prompt} in ({cached} cached), {output} out, {cost}");
    let mut rows = vec![Row::line("usage", &usage).toned(tone)];
    if !estimates.is_empty() {
        let bases: Vec<String> = estimates.iter().map(ToString::to_string).collect();
        let calls = counted(spend.estimated_calls, "unpriced call");
        let estimate = format!("{} is an estimate for {calls}: {}", spend.estimated(), bases.join(", "));
        rows.push(Row::line("usage", &estimate).toned(Tone::Warn));
    }
    rows
}
