//! The unit that a cloud lists its resources by.

use spine_core::kinds::Cloud;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Project {
    pub cloud: Cloud,
    /// Empty where saved replies do not tell it.
    pub name: String,
}
