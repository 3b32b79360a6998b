//! Decoders for the agents' own log files.
