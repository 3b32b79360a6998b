//! What a receipt says about tokens and dollars.

use crate::{
    Spend,
    row::Row,
    text::{counted, grouped},
    tone::Tone,
};

pub(crate) fn usage_rows(spend: Spend) -> Option<Row> {
    if spend.usage.calls == 0 {
        return None;
    }
    let (tone, cost) = match spend.unpriced_calls {
        0 => (Tone::Plain, format!("about {} at list prices", spend.priced())),
        unpriced => (Tone::Warn, format!("no price is known for {}", counted(unpriced, "call"))),
    };
    let tokens = spend.usage.tokens;
    let [prompt, cached, output] = [tokens.prompt(), tokens.cache_read, tokens.output].map(grouped);
    let calls = counted(spend.usage.calls, "model call");
    Some(
        Row::line("usage", &format!("{calls}, {prompt} in ({cached} cached), {output} out, {cost}"))
            .toned(tone),
    )
}
