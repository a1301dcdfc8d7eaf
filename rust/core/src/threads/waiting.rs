//! Keeps workers awake between tasks.
//!
//! rayon's workers sleep after a few microseconds, and take longer to wake than many steps of a
//! round last. These look for work a little longer, and give way to any other thread meanwhile.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_micros(200);

static NANOS_WAITED: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// Whether this worker is within a task or a wait, to which it must come back.
    static IS_ENGAGED: Cell<bool> = const { Cell::new(false) };
}

/// How long all workers have been awake with nothing to do.
pub fn time_waited() -> Duration {
    Duration::from_nanos(NANOS_WAITED.load(Ordering::Relaxed))
}

/// Runs other tasks until `is_done`, or until there have been none for a while.
pub fn help_until(is_done: impl Fn() -> bool) {
    let (mut waited, mut waited_before_task) = (Duration::ZERO, Duration::ZERO);
    while !is_done() && waited - waited_before_task < PATIENCE {
        let start = Instant::now();
        if rayon::yield_now() == Some(rayon::Yield::Executed) {
            waited_before_task = waited;
        } else {
            std::thread::yield_now();
            waited += start.elapsed();
        }
    }
    if !waited.is_zero() {
        NANOS_WAITED.fetch_add(waited.as_nanos() as u64, Ordering::Relaxed);
    }
}

/// For a thread outside the pool, which has no tasks to run: waits for `is_done`, but only a while.
pub fn stay_awake_until(is_done: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_done() && start.elapsed() < PATIENCE {
        std::thread::yield_now();
    }
}

/// Runs a task that any worker may have picked up, and then has that worker wait for more.
pub fn run_and_linger(task: impl FnOnce()) {
    let was_engaged = IS_ENGAGED.replace(true);
    task();
    IS_ENGAGED.set(was_engaged);
    // A lone worker would take a second core from its caller.
    if !was_engaged && rayon::current_num_threads() > 1 {
        rayon::spawn(|| {
            if !IS_ENGAGED.replace(true) {
                help_until(|| false);
                IS_ENGAGED.set(false);
            }
        });
    }
}

/// Runs `first` here, and `second` on any worker that is free.
pub fn join(first: impl FnOnce() + Send, second: impl FnOnce() + Send) {
    let is_done = AtomicBool::new(false);
    rayon::join(
        || {
            first();
            help_until(|| is_done.load(Ordering::Relaxed));
        },
        || {
            run_and_linger(second);
            is_done.store(true, Ordering::Relaxed);
        },
    );
}
