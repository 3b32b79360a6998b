//! Throwing derived data away, so that it is worked out again.

use spine_core::Result;

use crate::{Timeline, mirror::Mirror};

impl Timeline {
    /// Makes every part of this machine's derived data begin again, as each does when it has no cursor.
    pub fn forget_derived(&self) -> Result<()> {
        self.derived
            .with(&*self.store, |derived| Ok(derived.connection().execute_batch("DELETE FROM meta")?))?;
        if self.shared.is_some() { Mirror::remove(self) } else { Ok(()) }
    }
}
