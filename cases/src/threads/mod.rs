//! Verbs called from several threads at once.

mod objects;
mod posting;
mod workloads;

use std::sync::Barrier;
use std::thread;

/// Runs `work` on `count` threads that start together, and returns their results. The case ends if any of them does.
pub(crate) fn together<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (start, work) = (&Barrier::new(count), &work);
    thread::scope(|scope| {
        let spawn = |number| {
            scope.spawn(move || {
                start.wait();
                work(number)
            })
        };
        let threads: Vec<_> = (0..count).map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(|end| std::panic::resume_unwind(end))).collect()
    })
}
