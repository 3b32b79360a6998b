//! One event makes every open page ask again at once. Those that ask the same thing get one answer.

use std::{
    collections::{HashMap, hash_map::Entry},
    hash::Hash,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use spine_core::Seq;
use tokio::sync::OnceCell;

/// Pages also show ages, files and the config, which change with no event.
const KEPT: Duration = Duration::from_millis(200);

type Answers<Q, A> = Mutex<HashMap<(Seq, Q), Arc<OnceCell<A>>>>;

pub struct Sharing<Q, A>(Arc<Answers<Q, A>>);

impl<Q, A> Default for Sharing<Q, A> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<Q: Clone + Eq + Hash + Send + 'static, A: Clone + Send + Sync + 'static> Sharing<Q, A> {
    /// What `work` gives, or what it has just given for the same question at the same head.
    pub async fn answer(&self, head: Seq, question: Q, work: impl Future<Output = A>) -> A {
        let cell = match self.0.lock().unwrap_or_else(PoisonError::into_inner).entry((head, question)) {
            Entry::Occupied(asked) => Arc::clone(asked.get()),
            Entry::Vacant(new) => {
                let (answers, key) = (Arc::clone(&self.0), new.key().clone());
                tokio::spawn(async move {
                    tokio::time::sleep(KEPT).await;
                    answers.lock().unwrap_or_else(PoisonError::into_inner).remove(&key);
                });
                Arc::clone(new.insert(Arc::default()))
            }
        };
        cell.get_or_init(|| work).await.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_serves_only_its_own_question_and_head_and_not_for_long() {
        tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
            let sharing = Sharing::default();
            let ask = |head, question, answer: u8| sharing.answer(Seq(head), question, async move { answer });
            let answers =
                [ask(1, 'a', 1).await, ask(1, 'a', 2).await, ask(1, 'b', 3).await, ask(2, 'a', 4).await];
            assert_eq!(answers, [1, 1, 3, 4]);
            tokio::task::yield_now().await;
            tokio::time::sleep(2 * KEPT).await;
            assert!(sharing.0.lock().unwrap().is_empty());
            assert_eq!(ask(1, 'a', 5).await, 5);
        });
    }
}
