//! The thread pool, and the interruption of long work.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result, ensure};

/// Under this many elementary steps, waking other threads costs more than it saves.
const TINY_WORK: usize = 40_000;
const MAX_THREADS: usize = 1024;
/// The pools kept for reuse have at most this many threads for each core.
const KEPT_THREADS_PER_CORE: usize = 4;
const INTERRUPT_POLL: Duration = Duration::from_millis(50);

/// Where parallel work runs. The default is the calling thread alone.
#[derive(Clone, Default)]
pub struct Threads {
    pool: Option<Arc<ThreadPool>>,
    interrupt: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
    interrupted: Arc<AtomicBool>,
}

impl Threads {
    /// `count` threads, or every core this process may use, for jobs of about `work` steps.
    pub fn new(count: Option<usize>, work: usize) -> Result<Self> {
        if work < TINY_WORK {
            return Ok(Self::default());
        }
        let count = count.unwrap_or_else(Self::available);
        ensure!(
            (1..=MAX_THREADS).contains(&count),
            "n_jobs must be between 1 and {MAX_THREADS}, got {count}"
        );
        Ok(Self { pool: Some(shared_pool(count)?), ..Self::default() })
    }

    /// The cores this process may use, given its affinity and its container's quota.
    pub fn available() -> usize {
        std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS))
    }

    /// Has the calling thread ask `interrupt` every so often whether to give up.
    pub fn with_interrupt(self, interrupt: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { interrupt: Some(Arc::new(interrupt)), ..self }
    }

    pub fn count(&self) -> usize {
        self.pool.as_ref().map_or(1, |pool| pool.current_num_threads())
    }

    /// Fails once the work has been interrupted.
    pub fn check(&self) -> Result<()> {
        match self.interrupted.load(Ordering::Relaxed) {
            true => Err(Error::Interrupted),
            false => Ok(()),
        }
    }

    /// Runs `work` inside the pool, where each [`Self::map`] starts without a hand-over.
    pub fn run<R: Send>(&self, work: impl FnOnce() -> Result<R> + Send) -> Result<R> {
        let outside = |pool: &&Arc<ThreadPool>| pool.current_thread_index().is_none();
        let Some(pool) = self.pool.as_ref().filter(outside) else {
            return work();
        };
        let (mut work, mut result) = (Some(work), None);
        self.hand_over(pool, &mut || result = work.take().map(|work| work()));
        self.check()?;
        result.expect("the pool ran the work")
    }

    fn hand_over(&self, pool: &ThreadPool, work: &mut (dyn FnMut() + Send)) {
        let (running, finished) = sync_channel::<()>(0);
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| {
                work();
                drop(running);
            });
            while finished.recv_timeout(INTERRUPT_POLL) == Err(RecvTimeoutError::Timeout) {
                if self.check().is_ok() && self.interrupt.as_ref().is_some_and(|asked| asked()) {
                    self.interrupted.store(true, Ordering::Relaxed);
                }
            }
        });
    }

    /// Applies `task` to each item in parallel, and returns the results in order.
    pub fn map<T: Send, R: Send>(
        &self,
        items: impl IntoIterator<Item = T>,
        task: impl Fn(T) -> R + Sync,
    ) -> Result<Vec<R>> {
        self.try_map(items, |item| Ok(task(item)))
    }

    /// [`Self::map`] for tasks that can fail. The error is that of the first failing item.
    pub fn try_map<T: Send, R: Send>(
        &self,
        items: impl IntoIterator<Item = T>,
        task: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let items: Vec<T> = items.into_iter().collect();
        let checked = |item| self.check().and_then(|()| task(item));
        if self.pool.is_none() || items.len() < 2 {
            return items.into_iter().map(checked).collect();
        }
        let mut slots: Vec<_> =
            items.into_iter().map(|item| Mutex::new((Some(item), None))).collect();
        self.for_each_index(slots.len(), &|index| {
            let mut slot = slots[index].lock().unwrap_or_else(PoisonError::into_inner);
            slot.1 = slot.0.take().map(checked);
        })?;
        let results = slots.iter_mut().filter_map(|slot| slot.get_mut().ok()?.1.take());
        results.collect()
    }

    /// Runs `task` on `first`, and in any order on every item that a task returns.
    pub fn drain<T: Send>(
        &self,
        first: T,
        task: impl Fn(T) -> Result<Vec<T>> + Sync,
    ) -> Result<()> {
        let task = |item| self.check().and_then(|()| task(item));
        if self.pool.is_none() {
            let mut waiting = vec![first];
            while let Some(item) = waiting.pop() {
                waiting.extend(task(item)?);
            }
            return Ok(());
        }
        let failure = OnceLock::new();
        self.run(|| {
            rayon::scope(|scope| follow(scope, first, &task, &failure));
            Ok(())
        })?;
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// These threads if `is_worth_it`, and else the calling thread alone.
    pub fn only_if(&self, is_worth_it: bool) -> &Self {
        static SERIAL: LazyLock<Threads> = LazyLock::new(Threads::default);
        if is_worth_it { self } else { &SERIAL }
    }

    /// Not generic, so that rayon's machinery is compiled once.
    fn for_each_index(&self, count: usize, task: &(dyn Fn(usize) + Sync)) -> Result<()> {
        self.run(|| {
            (0..count).into_par_iter().with_max_len(1).for_each(task);
            Ok(())
        })
    }
}

/// Stays with one of each task's items, which is still in the cache, and offers the others around.
fn follow<'s, T: Send + 's>(
    scope: &rayon::Scope<'s>,
    first: T,
    task: &'s (dyn Fn(T) -> Result<Vec<T>> + Sync),
    failure: &'s OnceLock<Error>,
) {
    let mut next = Some(first);
    while let Some(item) = next {
        let mut items = task(item).unwrap_or_else(|error| {
            failure.get_or_init(|| error);
            Vec::new()
        });
        next = items.pop();
        items
            .into_iter()
            .for_each(|item| scope.spawn(move |scope| follow(scope, item, task, failure)));
    }
}

/// A recently used pool of this size, or a new one.
fn shared_pool(count: usize) -> Result<Arc<ThreadPool>> {
    static POOLS: Mutex<(u32, Vec<Arc<ThreadPool>>)> = Mutex::new((0, Vec::new()));
    let (owner, pools) = &mut *POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    if *owner != std::process::id() {
        // A fork leaves the pools without threads, and dropping them could block.
        std::mem::forget(std::mem::take(pools));
        *owner = std::process::id();
    }
    // Callers with few threads each must not queue on one pool while cores stand idle.
    let same_size =
        || pools.iter().enumerate().filter(|(_, pool)| pool.current_num_threads() == count);
    let idlest = same_size().min_by_key(|(_, pool)| Arc::strong_count(pool));
    let may_add = || (same_size().count() + 1) * count <= Threads::available();
    let pool = match idlest.filter(|(_, pool)| Arc::strong_count(pool) == 1 || !may_add()) {
        Some((index, _)) => pools.remove(index),
        None => {
            let builder = ThreadPoolBuilder::new().num_threads(count);
            let built = builder.thread_name(|index| format!("rboost-{index}")).build();
            let kept = (KEPT_THREADS_PER_CORE * Threads::available()).saturating_sub(count);
            while pools.iter().map(|pool| pool.current_num_threads()).sum::<usize>() > kept {
                pools.pop();
            }
            Arc::new(built.map_err(std::io::Error::other)?)
        }
    };
    pools.insert(0, pool.clone());
    Ok(pool)
}
