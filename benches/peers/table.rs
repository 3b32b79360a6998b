//! The results, as rows of Markdown. In every figure less is better, and a ratio is Spine's over the peer's.

use spine_test_support::timing::verdict;

pub struct Table {
    /// How many times the usual size.
    pub size: usize,
}

impl Table {
    pub fn print_head() {
        println!("| Work | Size | Spine | Peer | Ratio | At most | |\n|---|---|---|---|---|---|---|");
    }

    pub fn compare(&self, work: &str, unit: &str, ours: f64, (peer, theirs): (&str, f64), most: f64) {
        let (ratio, size) = (ours / theirs, self.size);
        println!(
            "| {work} | {size}× | {} {unit} | {peer}, {} {unit} | {} | {} | {} |",
            figure(ours),
            figure(theirs),
            fraction(ratio),
            fraction(most),
            verdict(ratio <= most)
        );
    }

    /// For work that has a limit and no peer.
    pub fn within(&self, work: &str, unit: &str, ours: f64, limit: f64) {
        self.compare(work, unit, ours, ("the limit", limit), 1.0);
    }

    pub fn note(&self, work: &str, result: &str) {
        println!("| {work} | {}× | {result} | | | | |", self.size);
    }
}

/// Three digits, or the whole number.
pub fn figure(value: f64) -> String {
    let decimals = [10.0, 100.0].iter().filter(|step| value < **step && value.fract() != 0.0).count();
    format!("{value:.decimals$}")
}

fn fraction(ratio: f64) -> String {
    if ratio > 0.0 && ratio < 0.5 { format!("1/{}", figure(1.0 / ratio)) } else { figure(ratio) }
}
