//! Identifiers. Each is its own type, so that one cannot stand in for another.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use ulid::Ulid;

use crate::{Error, Time};

/// Serialises a type through its `Display` and `FromStr`.
#[macro_export]
macro_rules! serde_as_text {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?
                    .parse()
                    .map_err(serde::de::Error::custom)
            }
        }
    };
}

macro_rules! hex_id {
    ($(#[$doc:meta])* $name:ident, $len:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; $len]);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&hex::encode(self.0))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                let mut bytes = [0; $len];
                hex::decode_to_slice(text, &mut bytes)
                    .map_err(|_| Error::new(format!("`{text}` is not an id of {} hex digits", 2 * $len)))?;
                Ok(Self(bytes))
            }
        }

        serde_as_text!($name);
        crate::json_schema_as!($name, {"type": "string"});
    };
}

hex_id! {
    /// The identity of a fact. Appending the same id again changes nothing.
    EventId, 16
}
hex_id! {
    /// An OpenTelemetry trace id. A cycle's is its ULID.
    TraceId, 16
}
hex_id! {
    /// An OpenTelemetry span id.
    SpanId, 8
}

/// Each part is prefixed by its length, so `["ab", "c"]` and `["a", "bc"]` differ.
fn digest<const N: usize>(parts: &[&[u8]]) -> [u8; N] {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    let mut bytes = [0; N];
    bytes.copy_from_slice(&hasher.finalize().as_bytes()[..N]);
    bytes
}

impl EventId {
    /// Six bytes of milliseconds, then ten of hash. The time keeps inserts near the end of the unique index;
    /// it must belong to the fact, or a repeat would get a new id.
    pub fn derive(time: Time, parts: &[&[u8]]) -> Self {
        let millis = u64::try_from(time.micros() / 1000).unwrap_or(0);
        let mut bytes = [0; 16];
        bytes[..6].copy_from_slice(&millis.to_be_bytes()[2..]);
        bytes[6..].copy_from_slice(&digest::<10>(parts));
        Self(bytes)
    }

    /// The id of the one fact that follows from this one in the way that `what` names.
    #[must_use]
    pub fn derived(self, what: &str) -> Self {
        let mut bytes = self.0;
        bytes[6..].copy_from_slice(&digest::<10>(&[&self.0, what.as_bytes()]));
        Self(bytes)
    }

    /// For a fact that is known by a name alone, and has no time of its own.
    pub fn of_key(parts: &[&str]) -> Self {
        Self::derive(Time::from_micros(0), &parts.iter().map(|part| part.as_bytes()).collect::<Vec<_>>())
    }
}

impl TraceId {
    /// Gathers the events of something that is no cycle, such as a chat, so that they are found by an index.
    pub fn of_key(parts: &[&str]) -> Self {
        Self(digest(&parts.iter().map(|part| part.as_bytes()).collect::<Vec<_>>()))
    }
}

/// An event's place in commit order.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[schemars(inline)]
pub struct Seq(pub i64);

/// A cycle's ULID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CycleId(Ulid);

impl CycleId {
    /// The id of an imported session. It is all hash, since the session's files share no time.
    pub fn of_session(session_id: &str) -> Self {
        TraceId(digest(&[b"session", session_id.as_bytes()])).into()
    }

    pub fn trace(self) -> TraceId {
        TraceId(self.0.to_bytes())
    }

    pub fn time(self) -> Time {
        Time::from_micros(self.0.timestamp_ms().cast_signed() * 1000)
    }

    /// The random tail, which is what people type: ULIDs made on one day share their head.
    pub fn short(self) -> String {
        self.to_string().split_off(20)
    }

    /// The id of the one event of this cycle that `what` names. Rival writers derive the same id, and the
    /// store picks the winner.
    pub fn event_id(self, what: &str, which: &str) -> EventId {
        EventId::derive(self.time(), &[&self.0.to_bytes(), what.as_bytes(), which.as_bytes()])
    }

    pub fn span(self, what: &str, which: &str) -> SpanId {
        SpanId(digest(&[&self.0.to_bytes(), what.as_bytes(), which.as_bytes()]))
    }

    pub fn root_span(self) -> SpanId {
        self.span("cycle", "")
    }
}

impl From<Ulid> for CycleId {
    fn from(ulid: Ulid) -> Self {
        Self(ulid)
    }
}

impl From<TraceId> for CycleId {
    fn from(trace: TraceId) -> Self {
        Self(Ulid::from_bytes(trace.0))
    }
}

impl fmt::Display for CycleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.to_string())
    }
}

impl FromStr for CycleId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Ulid::from_string(text).map(Self).map_err(|_| Error::new(format!("`{text}` is not a cycle id")))
    }
}

serde_as_text!(CycleId);
crate::json_schema_as!(CycleId, {"type": "string"});

#[cfg(test)]
mod tests {
    use super::*;

    /// Stored ids depend on these. A change here doubles every re-imported fact.
    #[test]
    fn derivations_are_pinned() {
        let cycle: CycleId = "01KFRJ9ZQ0ABCDEFGHJKMNPQRS".parse().unwrap();
        let derived = [
            EventId::derive(Time::from_micros(1_700_000_000_123_456), &[b"ab", b"c"]).to_string(),
            cycle.event_id("cycle.finished", "").to_string(),
            cycle.root_span().to_string(),
            cycle.trace().to_string(),
        ];
        assert_eq!(
            derived,
            [
                "018bcfe5687ba73c4dc61d8c78f071bd",
                "019bf124fee081cf551d932d1062af3d",
                "649d79a5de6a9360",
                "019bf124fee052d8d73e1194e95b5f19"
            ]
        );
        assert_eq!(cycle.short(), "MNPQRS");
    }

    #[test]
    fn part_boundaries_matter() {
        let at = Time::from_micros(0);
        assert_ne!(EventId::derive(at, &[b"ab", b"c"]), EventId::derive(at, &[b"a", b"bc"]));
    }
}
