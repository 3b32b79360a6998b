//! Changes that keep JSON well-formed, since most changes to its bytes get no further than the parser.

use fastrand::Rng;
use serde_json::{Value, json};

/// Changes one line: a value in it if it is JSON, or else a few bytes. Sometimes it moves, repeats or drops the line.
pub fn mutate(bytes: &[u8], seed: u64) -> Vec<u8> {
    let rng = &mut Rng::with_seed(seed);
    let mut lines: Vec<Vec<u8>> = bytes.split(|byte| *byte == b'\n').map(<[u8]>::to_vec).collect();
    let (chosen, other) = (rng.usize(..lines.len()), rng.usize(..lines.len()));
    match (rng.u8(..12), serde_json::from_slice::<Value>(&lines[chosen])) {
        (0, _) => lines.swap(chosen, other),
        (1, _) => lines.insert(other, lines[chosen].clone()),
        (2, _) => drop(lines.remove(chosen)),
        (4.., Ok(mut value)) => {
            let mut donor = serde_json::from_slice(&lines[other]).unwrap_or_default();
            let replacement = if rng.bool() { somewhere(&mut donor, rng).take() } else { awkward(rng) };
            match somewhere(&mut value, rng) {
                Value::Array(items) if rng.bool() => items.extend(items.clone()),
                place => *place = replacement,
            }
            lines[chosen] = value.to_string().into_bytes();
        }
        _ => {
            let line = &mut lines[chosen];
            let (start, source) = (rng.usize(..=line.len()), rng.usize(..=line.len()));
            let copied = line[source..].iter().copied().take(rng.usize(..8));
            let inserted: Vec<u8> = copied.chain(rng.bool().then(|| rng.u8(..))).collect();
            line.splice(start..line.len().min(start + rng.usize(..4)), inserted);
        }
    }
    lines.join(&b'\n')
}

fn somewhere<'a>(value: &'a mut Value, rng: &mut Rng) -> &'a mut Value {
    let count = value.as_array().map(Vec::len).or(value.as_object().map(|fields| fields.len())).unwrap_or(0);
    if count == 0 || rng.u8(..12) == 0 {
        return value;
    }
    let chosen = rng.usize(..count);
    let inner = match value {
        Value::Object(fields) => fields.values_mut().nth(chosen).unwrap(),
        items => &mut items[chosen],
    };
    somewhere(inner, rng)
}

fn awkward(rng: &mut Rng) -> Value {
    let mut all = json!([
        null,
        true,
        0,
        -1,
        0.5,
        1e308,
        u64::MAX,
        i64::MAX,
        i64::MIN,
        u64::MAX.to_string(),
        "",
        "é😀",
        "\u{0}\u{1b}[2J\n",
        "9999-12-30T00:00:00Z",
        "-009999-01-03T00:00:00Z",
        "é".repeat(300),
        [],
        {},
        [[]],
        [{}],
    ]);
    let count = all.as_array().unwrap().len();
    all[rng.usize(..count)].take()
}
