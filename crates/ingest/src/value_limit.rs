//! A limit on the values in one record. Two bytes of input can take hundreds in memory, so a limit on bytes is not enough.

use spine_core::text::grouped;

/// The OpenTelemetry Collector's default batch, at 20 attributes a span, has about a third of this.
pub const MAX_VALUES: usize = 2_000_000;
/// Where prost gives up.
const MAX_DEPTH: usize = 100;

pub fn complaint() -> String {
    format!("it has over {} values; split it into smaller ones", grouped(MAX_VALUES as u64))
}

pub fn json_has_more(bytes: &[u8], most: usize) -> bool {
    let (mut quoted, mut escaped) = (false, false);
    let mut starts = bytes.iter().filter(|byte| {
        quoted ^= !escaped && **byte == b'"';
        escaped = !escaped && **byte == b'\\';
        !quoted && matches!(byte, b',' | b'[' | b'{')
    });
    bytes.len() > most && starts.nth(most).is_some()
}

pub fn protobuf_has_more(bytes: &[u8], most: usize) -> bool {
    let mut count = 0;
    if bytes.len() > 2 * most {
        count_fields(bytes, MAX_DEPTH, &mut count);
    }
    count > most
}

/// Counts those that have a length, which are what takes memory. With no schema, text is tried as a message too, and
/// soon fails.
fn count_fields(mut bytes: &[u8], depth: usize, count: &mut usize) -> Option<()> {
    let number = |bytes: &mut &[u8]| prost::decode_length_delimiter(bytes).ok();
    while !bytes.is_empty() {
        match number(&mut bytes)? & 7 {
            0 => drop(number(&mut bytes)?),
            1 => bytes = bytes.get(8..)?,
            2 => {
                let length = number(&mut bytes)?;
                let inner = bytes.split_off(..length)?;
                *count += 1;
                depth.checked_sub(1).and_then(|depth| count_fields(inner, depth, count));
            }
            3 | 4 => {}
            5 => bytes = bytes.get(4..)?,
            _ => return None,
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_count_and_text_does_not() {
        let (list, text) = ("0,".repeat(MAX_VALUES), r#"\",[{"#.repeat(MAX_VALUES));
        assert!(
            json_has_more(format!(r#"["\\", {list}0]"#).as_bytes(), MAX_VALUES)
                && !json_has_more(format!(r#"["{text}"]"#).as_bytes(), MAX_VALUES)
        );
        let nested = |inner: &[u8]| {
            let mut field = vec![0x0a];
            prost::encode_length_delimiter(inner.len(), &mut field).unwrap();
            [&field, inner].concat()
        };
        assert!(
            protobuf_has_more(&nested(&[0x0a, 0].repeat(MAX_VALUES)), MAX_VALUES)
                && !protobuf_has_more(&nested(text.as_bytes()), MAX_VALUES)
        );
    }
}
