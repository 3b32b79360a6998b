//! Whether a line is good or bad news, which each view shows in its own way.

use crate::words;

words! {
    Tone {
        /// Bookkeeping, which calm views leave out.
        Quiet = "quiet",
        Plain = "plain",
        Good = "good",
        Warn = "warn",
        Bad = "bad",
    }
}

impl Tone {
    /// Says what the colour says, where there is none.
    pub fn mark(self) -> Option<char> {
        match self {
            Self::Quiet | Self::Plain => None,
            Self::Good => Some('✓'),
            Self::Warn => Some('!'),
            Self::Bad => Some('✗'),
        }
    }
}
