//! Where a job stands.

use crate::{tone::Tone, words};

words! {
    JobStatus {
        Queued = "queued",
        Running = "running",
        /// For a person, or for a provider.
        Waiting = "waiting",
        /// For a person to merge.
        Ready = "ready",
        Merged = "merged",
        Failed = "failed",
        Cancelled = "cancelled",
        Discarded = "discarded",
    }
}

impl JobStatus {
    /// Whether it goes on only if a person says so.
    pub fn has_stopped(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Waiting)
    }

    /// Whether nothing can make it go on.
    pub fn is_closed(self) -> bool {
        matches!(self, Self::Merged | Self::Discarded)
    }

    pub fn came_to_nothing(self) -> bool {
        matches!(self, Self::Failed | Self::Cancelled | Self::Discarded)
    }

    pub fn mark(self) -> char {
        match self {
            Self::Queued => '○',
            Self::Running | Self::Waiting => '●',
            Self::Ready => '!',
            Self::Merged => '✓',
            Self::Failed => '✗',
            Self::Cancelled | Self::Discarded => '–',
        }
    }

    pub fn tone(self) -> Tone {
        match self {
            Self::Queued | Self::Running | Self::Cancelled | Self::Discarded => Tone::Plain,
            Self::Waiting | Self::Ready => Tone::Warn,
            Self::Merged => Tone::Good,
            Self::Failed => Tone::Bad,
        }
    }
}
