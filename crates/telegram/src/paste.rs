//! Telegram's clients cut a long paste into several messages, and mark none of them. They are one task, as an album is.

use spine_core::kinds::{Place, UserId};

use crate::updates::Message;

/// A message holds 4,096 UTF-16 units, and a client cuts at a break in the second half.
const SHORTEST_PIECE: usize = 2000;
/// The next piece is dated at most this many seconds later.
const GAP_SECONDS: i64 = 2;
const MAX_OPEN: usize = 50;

/// A paste whose last piece was long enough to have a sequel.
struct Open {
    from: UserId,
    place: Place,
    date: i64,
    name: String,
}

#[derive(Default)]
pub struct Pastes(Vec<Open>);

pub struct Piece {
    /// The same for all pieces of one paste.
    pub name: String,
    pub is_first: bool,
}

impl Pastes {
    pub fn piece(&mut self, message: &Message, from: UserId) -> Option<Piece> {
        if message.attachment().is_some() || message.forward_origin.is_some() {
            return None;
        }
        let (place, date) = (message.place(), message.date);
        let earlier = self.0.extract_if(.., |open| (open.from, open.place) == (from, place)).next();
        let earlier = earlier.filter(|open| date.saturating_sub(open.date) <= GAP_SECONDS);
        let is_first = earlier.is_none();
        let name =
            earlier.map_or_else(|| format!("paste {} {}", place.chat, message.message_id), |open| open.name);
        if message.text().encode_utf16().count() >= SHORTEST_PIECE {
            self.0.drain(..self.0.len().saturating_sub(MAX_OPEN));
            self.0.push(Open { from, place, date, name: name.clone() });
        } else if is_first {
            return None;
        }
        Some(Piece { name, is_first })
    }
}
