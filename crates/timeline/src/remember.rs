//! Answers that are slow to work out and can no longer change.

use serde::{Serialize, de::DeserializeOwned};
use spine_core::Result;

use crate::Timeline;

impl Timeline {
    /// What `work_out` gives for each item, in order. An answer that it calls final is kept under the item's `key`.
    pub fn remembered<I, T: Serialize + DeserializeOwned>(
        &self,
        items: &[I],
        key: impl Fn(&I) -> String,
        work_out: impl Fn(&I) -> Result<(T, bool)>,
    ) -> Result<Vec<T>> {
        let known: Vec<Option<T>> = self.derived(|derived| {
            let read =
                |item: &I| Ok(derived.memo(&key(item))?.and_then(|json| serde_json::from_str(&json).ok()));
            derived.reading(|| items.iter().map(read).collect())
        })?;
        let (mut answers, mut new) = (Vec::with_capacity(items.len()), Vec::new());
        for (item, known) in items.iter().zip(known) {
            answers.push(match known {
                Some(answer) => answer,
                None => {
                    let (answer, is_final) = work_out(item)?;
                    new.extend(is_final.then(|| [key(item), serde_json::json!(answer).to_string()]));
                    answer
                }
            });
        }
        if !new.is_empty() {
            self.derived(|derived| {
                derived.writing(|| new.iter().try_for_each(|[key, json]| derived.set_memo(key, json)))
            })?;
        }
        Ok(answers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_final_answer_is_given_again() {
        let folder = tempfile::tempdir().unwrap();
        let timeline = Timeline::open(folder.path(), Default::default()).unwrap();
        let ask = |add: u8| {
            timeline.remembered(&[1, 2], u8::to_string, |item| Ok((item + add, *item == 1))).unwrap()
        };
        assert_eq!([ask(10), ask(20)], [[11, 12], [11, 22]]);
    }
}
