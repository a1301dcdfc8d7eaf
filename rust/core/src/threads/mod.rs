//! The thread pool, and the interruption of long work.

mod claims;
mod pools;
mod sorting;
mod waiting;

use std::ops::{Range, RangeInclusive};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use rayon::ThreadPool;

use crate::error::{Error, Result, ensure};
pub(crate) use claims::Claims;
use pools::{new_pool, shared_pool};
use waiting::{help_until, join, run_and_linger, stay_awake_until};

/// Under this many elementary steps, waking other threads costs more than it saves.
const TINY_WORK: usize = 40_000;
/// The steps that the calling thread spends on waking one worker.
const WAKING_WORK: usize = 2000;
const MAX_THREADS: usize = 1024;
const TASKS_PER_THREAD: usize = 8;
const INTERRUPT_POLL: Duration = Duration::from_millis(50);

/// Where parallel work runs. The default is the calling thread alone.
#[derive(Clone, Default)]
pub struct Threads {
    pool: Option<Arc<ThreadPool>>,
    interrupt: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
    interrupted: Arc<AtomicBool>,
    /// If the calling thread does a share of the work: the most threads to use, with itself.
    with_caller: Option<usize>,
}

impl Threads {
    /// `count` threads, or every core this process may use, for jobs of about `work` steps.
    pub fn new(count: Option<usize>, work: usize) -> Result<Self> {
        if Self::is_tiny(work) {
            return Ok(Self::default());
        }
        if let Some(count) = count {
            ensure!(
                (1..=MAX_THREADS).contains(&count),
                "n_jobs must be between 1 and {MAX_THREADS}, got {count}"
            );
        }
        Ok(Self { pool: Some(shared_pool(count)?), ..Self::default() })
    }

    /// Whether a job of about `work` steps is best left to the calling thread.
    pub fn is_tiny(work: usize) -> bool {
        work < TINY_WORK
    }

    /// The calling thread alone, with no interrupt.
    pub fn serial() -> &'static Self {
        static SERIAL: LazyLock<Threads> = LazyLock::new(Threads::default);
        &SERIAL
    }

    /// The cores this process may use, given its affinity and its container's quota.
    pub fn available() -> usize {
        std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS))
    }

    /// How long all threads of this process have been awake with nothing to do.
    pub fn time_waited() -> Duration {
        waiting::time_waited()
    }

    /// Has the calling thread ask `interrupt` every so often whether to give up.
    pub fn with_interrupt(self, interrupt: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { interrupt: Some(Arc::new(interrupt)), ..self }
    }

    /// For about `work` steps that are over before anyone could interrupt them. The calling thread
    /// takes the place of a worker, which spares it a sleep and a waking.
    pub(crate) fn with_caller(&self, work: usize) -> Self {
        // It wakes its n helpers in turn, and n · WAKING_WORK + work / n is least at this n.
        Self { with_caller: Some((work / WAKING_WORK).isqrt().max(1)), ..self.clone() }
    }

    /// As many threads, in a pool that no other caller is given.
    pub(crate) fn unshared(&self) -> Result<Self> {
        let pool = self.pool.as_ref().map(|_| new_pool(self.count())).transpose()?;
        Ok(Self { pool, ..self.clone() })
    }

    pub(crate) fn has_pool(&self) -> bool {
        self.pool.is_some()
    }

    pub fn count(&self) -> usize {
        let in_pool = self.pool.as_ref().map_or(1, |pool| pool.current_num_threads());
        self.with_caller.map_or(in_pool, |most| most.min(in_pool))
    }

    /// A size within `sizes` for the tasks of `n_items`, so that each thread has a few.
    /// Only for work whose result does not depend on where it is cut.
    pub fn share_of(&self, n_items: usize, sizes: RangeInclusive<usize>) -> usize {
        n_items.div_ceil(TASKS_PER_THREAD * self.count()).clamp(*sizes.start(), *sizes.end())
    }

    /// Fails once the work has been interrupted.
    pub fn check(&self) -> Result<()> {
        match self.interrupted.load(Ordering::Relaxed) {
            true => Err(Error::Interrupted),
            false => Ok(()),
        }
    }

    /// Runs `work` inside the pool, where each [`Self::map`] starts without a hand-over. After
    /// [`Self::with_caller`], it stays on this thread.
    ///
    /// The calling thread looks for an interrupt only while it waits here for some time. So a long
    /// job must be run as a whole, however short its steps are.
    pub fn run<R: Send>(&self, work: impl FnOnce() -> Result<R> + Send) -> Result<R> {
        if self.with_caller.is_some() { work() } else { self.run_inside(work) }
    }

    /// The pool, unless this thread is one of its workers.
    fn pool_from_outside(&self) -> Option<&ThreadPool> {
        self.pool.as_deref().filter(|pool| pool.current_thread_index().is_none())
    }

    fn run_inside<R: Send>(&self, work: impl FnOnce() -> Result<R> + Send) -> Result<R> {
        let Some(pool) = self.pool_from_outside() else { return work() };
        let (mut work, mut result) = (Some(work), None);
        self.hand_over(pool, &mut || result = work.take().map(|work| work()));
        self.check()?;
        result.expect("the pool ran the work")
    }

    fn hand_over(&self, pool: &ThreadPool, work: &mut (dyn FnMut() + Send)) {
        let (running, finished) = sync_channel::<()>(0);
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| {
                run_and_linger(work);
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
        let drain = Drain { task: &task, n_open: AtomicUsize::new(1), failure: OnceLock::new() };
        self.run_inside(|| {
            rayon::scope(|scope| {
                drain.follow(scope, first);
                help_until(|| drain.n_open.load(Ordering::Relaxed) == 0);
            });
            Ok(())
        })?;
        drain.failure.into_inner().map_or(Ok(()), Err)
    }

    /// These threads if `is_worth_it`, and else the calling thread alone.
    pub fn only_if(&self, is_worth_it: bool) -> &Self {
        if is_worth_it { self } else { Self::serial() }
    }

    /// Not generic, so that rayon's machinery is compiled once.
    fn for_each_index(&self, count: usize, task: &(dyn Fn(usize) + Sync)) -> Result<()> {
        if let Some(pool) = self.pool_from_outside().filter(|_| self.with_caller.is_some()) {
            share_with_caller(pool, self.count().min(count), count, task);
            return Ok(());
        }
        self.run_inside(|| {
            halve(0..count, task);
            Ok(())
        })
    }
}

fn share_with_caller(
    pool: &ThreadPool,
    n_helpers: usize,
    count: usize,
    task: &(dyn Fn(usize) + Sync),
) {
    let (claims, n_working) = (&Claims::new(count, n_helpers), &AtomicUsize::new(n_helpers - 1));
    pool.in_place_scope(|scope| {
        for helper in 1..n_helpers {
            scope.spawn(move |_| {
                run_and_linger(|| claims.of(helper).for_each(task));
                n_working.fetch_sub(1, Ordering::Relaxed);
            });
        }
        claims.of(0).for_each(task);
        stay_awake_until(|| n_working.load(Ordering::Relaxed) == 0);
    });
}

fn halve(indices: Range<usize>, task: &(dyn Fn(usize) + Sync)) {
    let Range { start, end } = indices;
    match start.midpoint(end) {
        middle if middle == start => indices.for_each(task),
        middle => join(|| halve(start..middle, task), || halve(middle..end, task)),
    }
}

struct Drain<'t, T> {
    task: &'t (dyn Fn(T) -> Result<Vec<T>> + Sync),
    /// How many calls of `follow` are under way or still to come.
    n_open: AtomicUsize,
    failure: OnceLock<Error>,
}

impl<T: Send> Drain<'_, T> {
    /// Stays with one of each task's items, which is still in the cache, and offers the others around.
    fn follow<'s>(&'s self, scope: &rayon::Scope<'s>, first: T) {
        let mut next = Some(first);
        while let Some(item) = next {
            let mut items = (self.task)(item).unwrap_or_else(|error| {
                self.failure.get_or_init(|| error);
                Vec::new()
            });
            next = items.pop();
            for item in items {
                self.n_open.fetch_add(1, Ordering::Relaxed);
                scope.spawn(move |scope| run_and_linger(|| self.follow(scope, item)));
            }
        }
        self.n_open.fetch_sub(1, Ordering::Relaxed);
    }
}
