//! What must hold for any input to Spine's decoders. `scripts/fuzz` searches for an input that breaks it, and the
//! tests try seeded mutations of the files in `seeds/`.

mod facts;
mod jobs;
mod mutation;
mod records;
mod text;
mod wire;

pub use jobs::{forge_replies, specs, test_results, verdicts};
pub use mutation::mutate;
pub use records::{agent_logs, chat_export, import_file, otlp};
pub use text::{chat_split, wiki_paths};
pub use wire::agent_wire;

/// A libFuzzer target. Built in the ordinary way, it tries the files that it is given.
#[macro_export]
macro_rules! target {
    ($check:ident) => {
        #[cfg(fuzzing)]
        libfuzzer_sys::fuzz_target!(|bytes: &[u8]| $crate::$check(bytes));

        #[cfg(fuzzing)]
        libfuzzer_sys::fuzz_mutator!(|bytes: &mut [u8], size: usize, most: usize, seed: u32| {
            let mutated = (seed % 4 != 0).then(|| $crate::mutate(&bytes[..size], seed.into()));
            match mutated.filter(|mutated| mutated.len() <= most) {
                Some(mutated) => {
                    bytes[..mutated.len()].copy_from_slice(&mutated);
                    mutated.len()
                }
                None => libfuzzer_sys::fuzzer_mutate(bytes, size, most),
            }
        });

        #[cfg(not(fuzzing))]
        fn main() -> std::io::Result<()> {
            std::env::args_os()
                .skip(1)
                .try_for_each(|path| std::fs::read(path).map(|bytes| $crate::$check(&bytes)))
        }
    };
}

#[cfg(test)]
mod tests {
    use std::{fs, panic, path::Path};

    macro_rules! seeded {
        ($($check:ident: $rounds:literal),*) => {$(
            #[test]
            fn $check() {
                try_seeds(stringify!($check), super::$check, $rounds);
            }
        )*};
    }

    seeded!(agent_wire: 60, agent_logs: 100, otlp: 200, chat_export: 300, import_file: 20, chat_split: 300, wiki_paths: 500);
    seeded!(test_results: 100, verdicts: 500, specs: 300, forge_replies: 300);

    fn try_seeds(name: &str, check: fn(&[u8]), rounds: u64) {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name);
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let original = fs::read(&path).unwrap();
            for round in 0..rounds {
                let bytes = (0..round % 6)
                    .fold(original.clone(), |bytes, step| super::mutate(&bytes, round << 8 | step));
                assert!(panic::catch_unwind(|| check(&bytes)).is_ok(), "round {round} of {}", path.display());
            }
        }
    }
}
