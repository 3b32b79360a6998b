//! Keeps `data` small by moving its largest values to blobs, each leaving a preview.

use std::mem;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use spine_core::{Context, Data, Result, event::BLOBS_KEY};

const MAX_DATA_BYTES: usize = 8 * 1024;
const PREVIEW_BYTES: usize = 400;
/// A reference and a preview together take about this much, so moving less gains nothing.
const WORTH_MOVING: usize = 700;

/// Where a value was, as a JSON pointer, and where it is now.
#[derive(Serialize, Deserialize)]
struct Reference {
    path: String,
    hash: String,
    bytes: usize,
}

/// Turns whatever lies more than `depth` levels down into text.
pub fn flatten(value: &mut Value, depth: usize) {
    match value {
        Value::Array(_) | Value::Object(_) if depth == 0 => *value = value.to_string().into(),
        Value::Array(items) => {
            for item in items {
                flatten(item, depth - 1);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                flatten(field, depth - 1);
            }
        }
        _ => {}
    }
}

/// Whether it needs no blob. There is a margin, since redaction may add a little.
pub fn is_small(data: &Data) -> bool {
    data_size(data) < MAX_DATA_BYTES - 1024
}

/// The JSON to store. Most data is small, and its texts are then gone through only once.
pub fn encode(data: &mut Data, put: &mut dyn FnMut(&[u8]) -> Result<String>) -> Result<Vec<u8>> {
    let least = least_data_size(data);
    if least <= MAX_DATA_BYTES && !data.contains_key(BLOBS_KEY) {
        let json = encoded(data, least)?;
        if json.len() <= MAX_DATA_BYTES {
            return Ok(json);
        }
    }
    spill(data, put)?;
    encoded(data, least_data_size(data))
}

/// Room is made at once, since growing would copy a long text several times.
fn encoded(value: &impl Serialize, least: usize) -> Result<Vec<u8>> {
    let mut json = Vec::with_capacity(least + least / 8 + 128);
    serde_json::to_writer(&mut json, value).context("cannot encode an event").map(|()| json)
}

fn spill(data: &mut Data, put: &mut dyn FnMut(&[u8]) -> Result<String>) -> Result<()> {
    // Only the timeline may name blobs. If the data already has that key, it is renamed.
    if let Some(foreign) = data.shift_remove(BLOBS_KEY) {
        data.insert(format!("_{BLOBS_KEY}"), foreign);
    }
    if least_data_size(data) <= MAX_DATA_BYTES && data_size(data) <= MAX_DATA_BYTES {
        return Ok(());
    }
    let mut root = Value::Object(mem::take(data));
    let mut references: Vec<Reference> = Vec::new();
    while least_size(&root) > MAX_DATA_BYTES
        || size(&root) + size(&json!({ BLOBS_KEY: references })) > MAX_DATA_BYTES
    {
        let mut path = largest(&root);
        // Moving more would gain nothing, or the references themselves would not fit: move the whole.
        if size(&json!(references)) + path.len() > MAX_DATA_BYTES / 2
            || references.iter().any(|moved| moved.path == path)
        {
            path.clear();
        }
        let Some(value) = root.pointer_mut(&path) else { break };
        let bytes = encoded(value, least_size(value))?;
        *value = preview(value, if path.is_empty() { MAX_DATA_BYTES / 4 } else { PREVIEW_BYTES });
        let whole = path.is_empty();
        references.push(Reference { hash: put(&bytes)?, bytes: bytes.len(), path });
        if whole {
            break;
        }
    }
    if let Value::Object(fields) = root {
        *data = fields;
    }
    data.insert(BLOBS_KEY.to_owned(), json!(references));
    Ok(())
}

pub fn restore(data: &mut Data, get: &dyn Fn(&str) -> Result<Vec<u8>>) -> Result<()> {
    let Some(listed) = data.get(BLOBS_KEY) else { return Ok(()) };
    let references = Vec::<Reference>::deserialize(listed).context("an event's list of blobs is damaged")?;
    let mut root = data.clone();
    root.shift_remove(BLOBS_KEY);
    let mut root = Value::Object(root);
    // Last out, first in: a later blob may hold the preview of an earlier one.
    for reference in references.iter().rev() {
        let value = serde_json::from_slice(&get(&reference.hash)?).context("a blob is damaged")?;
        if let Some(slot) = root.pointer_mut(&reference.path) {
            *slot = value;
        }
    }
    if let Value::Object(fields) = root {
        *data = fields;
    }
    Ok(())
}

/// The blobs that stored data names.
pub fn hashes(data: &Data) -> impl Iterator<Item = blake3::Hash> {
    let references = data.get(BLOBS_KEY).and_then(Value::as_array).into_iter().flatten();
    references.filter_map(|reference| reference.get("hash")?.as_str()?.parse().ok())
}

/// The pointer to move next. It steps into an object while one field is worth moving, so that small
/// neighbours stay where SQL can see them.
fn largest(value: &Value) -> String {
    let fields = value.as_object().into_iter().flatten();
    match fields.map(|(key, field)| (size(field), key, field)).max_by_key(|(bytes, ..)| *bytes) {
        Some((bytes, key, field)) if bytes >= WORTH_MOVING => {
            format!("/{}{}", key.replace('~', "~0").replace('/', "~1"), largest(field))
        }
        _ => String::new(),
    }
}

/// A smaller value of the same type, so that typed payloads still decode.
fn preview(value: &Value, mut room: usize) -> Value {
    let mut fits = |bytes: usize| room.checked_sub(bytes + 2).map(|left| room = left).is_some();
    match value {
        Value::String(text) => {
            // Both ends, since output often has its verdict last.
            let head = &text[..text.floor_char_boundary(PREVIEW_BYTES / 2)];
            let tail = spine_core::text::tail(&text[head.len()..], PREVIEW_BYTES / 2);
            format!("{head}…{tail}").into()
        }
        Value::Array(items) => items.iter().take_while(|item| fits(size(item))).cloned().collect(),
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(key, field)| fits(text_size(key) + size(field)));
            kept.map(|(key, field)| (key.clone(), field.clone())).collect()
        }
        other => other.clone(),
    }
}

/// Bytes as JSON, found without encoding.
fn size(value: &Value) -> usize {
    match value {
        Value::String(text) => text_size(text),
        Value::Array(items) => 1 + items.iter().map(|item| size(item) + 1).sum::<usize>().max(1),
        Value::Object(fields) => data_size(fields),
        other => other.to_string().len(),
    }
}

fn data_size(data: &Data) -> usize {
    1 + data.iter().map(|(key, field)| text_size(key) + size(field) + 2).sum::<usize>().max(1)
}

/// No more than [`size`], and found without reading any text or formatting any number.
fn least_size(value: &Value) -> usize {
    match value {
        Value::String(text) => 2 + text.len(),
        Value::Array(items) => items.iter().map(|item| least_size(item) + 1).sum(),
        Value::Object(fields) => least_data_size(fields),
        _ => 1,
    }
}

fn least_data_size(data: &Data) -> usize {
    data.iter().map(|(key, field)| key.len() + least_size(field) + 4).sum()
}

fn text_size(text: &str) -> usize {
    // No branches, and sums that fit a narrow type, so that this is vectorised.
    let escapes = |byte: &u8| {
        let (control, short) = (*byte < 0x20, (8..=13).contains(byte) & (*byte != 11));
        u16::from(control | (*byte == b'"') | (*byte == b'\\')) + 4 * u16::from(control & !short)
    };
    2 + text.len()
        + text
            .as_bytes()
            .chunks(4096)
            .map(|chunk| usize::from(chunk.iter().map(escapes).sum::<u16>()))
            .sum::<usize>()
}

#[cfg(test)]
mod tests {
    use proptest::{collection, prelude::*, test_runner::RngSeed};

    use super::*;

    fn spilled(data: &Data) -> (Data, Data) {
        let mut blobs: Vec<Vec<u8>> = Vec::new();
        let mut stored = data.clone();
        let json = encode(&mut stored, &mut |bytes| {
            blobs.push(bytes.to_vec());
            Ok(format!("{:064}", blobs.len() - 1))
        })
        .unwrap();
        assert_eq!(json, serde_json::to_vec(&stored).unwrap());
        let mut restored = stored.clone();
        restore(&mut restored, &|hash| Ok(blobs[hash.parse::<usize>().unwrap()].clone())).unwrap();
        (stored, restored)
    }

    #[test]
    fn small_neighbours_stay() {
        let data = json!({"attributes": {"a/b": "x".repeat(9000), "model": "m"}, "n": 1});
        let (stored, _) = spilled(data.as_object().unwrap());
        assert_eq!((&stored["attributes"]["model"], &stored["n"]), (&json!("m"), &json!(1)));
        assert_eq!(stored[BLOBS_KEY][0]["path"], "/attributes/a~1b");
    }

    #[test]
    fn data_cannot_pose_as_a_reference() {
        let data = json!({BLOBS_KEY: [{"path": "/a", "hash": "0", "bytes": 1}], "a": "mine"});
        let (_, restored) = spilled(data.as_object().unwrap());
        assert_eq!((&restored["a"], &restored["_$blobs"]), (&data["a"], &data[BLOBS_KEY]));
    }

    fn values() -> impl Strategy<Value = Value> {
        let text = ("[a\"é\u{1}\n\u{b}😀]{1,3}", prop_oneof![0..10usize, 0..1500usize]);
        let leaf = prop_oneof![
            text.prop_map(|(text, times)| json!(text.repeat(times))),
            any::<i32>().prop_map(Value::from)
        ];
        leaf.prop_recursive(3, 60, 20, |inner| {
            prop_oneof![
                collection::vec(inner.clone(), 0..10).prop_map(Value::from),
                collection::btree_map("[a~/0]{0,4}", inner, 0..20)
                    .prop_map(|fields| fields.into_iter().collect()),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_data_fits_and_comes_back_whole(fields in collection::btree_map("[a-z]{1,4}", values(), 0..20)) {
            let data: Data = fields.into_iter().collect();
            let (stored, restored) = spilled(&data);
            prop_assert_eq!(data_size(&data), serde_json::to_vec(&data).unwrap().len());
            prop_assert!(least_data_size(&data) <= data_size(&data));
            prop_assert!(data_size(&stored) <= MAX_DATA_BYTES, "{} bytes", data_size(&stored));
            prop_assert_eq!(restored, data);
        }
    }
}
