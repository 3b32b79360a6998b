//! Answers that are slow to work out and can no longer change.

use serde::{Serialize, de::DeserializeOwned};
use spine_core::Result;

use crate::Timeline;

pub(super) const SCHEMA: &str =
    "CREATE TABLE memos (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;";

impl Timeline {
    /// What `work_out` gives for each item, in order. An answer that it calls final is kept under the item's `key`.
    pub fn remembered<I, T: Serialize + DeserializeOwned>(
        &self,
        items: &[I],
        key: impl Fn(&I) -> String,
        work_out: impl Fn(&I) -> Result<(T, bool)>,
    ) -> Result<Vec<T>> {
        let known: Vec<Option<T>> = self.derived(|derived| {
            let read = |item: &I| {
                let found = derived.rows("SELECT value FROM memos WHERE key = ?", [key(item)], |row| {
                    Ok(serde_json::from_str(row.get_ref(0)?.as_str()?).ok())
                });
                Ok(found?.pop().flatten())
            };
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
                let keep = |[key, value]: &[String; 2]| {
                    derived.execute("REPLACE INTO memos VALUES (?, ?)", [key, value]).map(drop)
                };
                derived.writing(|| new.iter().try_for_each(keep))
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
