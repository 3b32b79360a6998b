//! Turns outside records into events.
