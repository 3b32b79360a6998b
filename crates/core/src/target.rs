//! Where a cycle is sent, and what a worker there must understand to run it.

use std::fmt;

use crate::words;

words! {
    /// An option that an older worker would ignore, and so run the wrong task.
    Feature { After = "after", From = "from", Message = "message", Evidence = "evidence", Providers = "providers", Jobs = "jobs" }
}

/// Stored as `pool`, or as `pool+after+from`. No host or label has a `+` in it, so a worker that knows nothing of
/// features never takes the second form for its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target<'a> {
    /// A host or a label.
    pub name: &'a str,
    /// Text, since a newer sender may need one that this version has no name for.
    pub features: Vec<&'a str>,
}

impl<'a> Target<'a> {
    pub fn new(name: &'a str, features: &[Feature]) -> Self {
        Self { name, features: features.iter().map(|feature| feature.as_str()).collect() }
    }

    pub fn parse(stored: &'a str) -> Self {
        let mut parts = stored.split('+');
        Self { name: parts.next().unwrap_or_default(), features: parts.collect() }
    }
}

impl fmt::Display for Target<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        for feature in &self.features {
            write!(f, "+{feature}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_that_needs_features_is_no_workers_name() {
        assert_eq!(Target::new("pool", &[]).to_string(), "pool");
        let target = Target::new("pool", &[Feature::After, Feature::From]);
        assert_eq!(Target::parse(&target.to_string()), target);
        assert!(crate::kinds::check_name(&target.to_string()).is_err());
    }
}
