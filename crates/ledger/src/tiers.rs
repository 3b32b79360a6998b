//! What the price list leaves unsaid about service tiers.

/// Providers' words for the tier whose prices a list gives first.
const USUAL: [&str; 5] = ["auto", "default", "on_demand", "standard", "standard_only"];
/// By the list's name for the model: a tier that the list lacks, and how many times the usual price it costs.
const FACTORS: [(&str, &str, f64); 1] = [("claude-opus-4-6", "fast", 6.0)];

pub fn is_usual(tier: &str) -> bool {
    tier.is_empty() || USUAL.iter().any(|usual| usual.eq_ignore_ascii_case(tier))
}

pub fn factor(model: &str, tier: &str) -> Option<f64> {
    FACTORS.iter().find(|(ours, our_tier, _)| (*ours, *our_tier) == (model, tier)).map(|(.., factor)| *factor)
}
