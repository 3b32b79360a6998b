//! Requests to a running cycle. They are events, so they work from any process and need no server.

use spine_core::{CycleId, Fact, Result, kinds::ApprovalAnswered};
use spine_timeline::now;

use crate::Host;

impl Host {
    /// Answers an approval. False if someone else answered first.
    pub fn answer(&self, id: CycleId, approval_id: &str, allow: bool, by: &str) -> Result<bool> {
        let answer = ApprovalAnswered { approval_id: approval_id.to_owned(), allow, by: by.to_owned() };
        self.timeline.claim(Fact::once(id, approval_id, now(), &answer.into()))
    }
}
