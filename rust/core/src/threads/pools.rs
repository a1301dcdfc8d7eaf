//! The pools that this process keeps.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::Threads;
use crate::error::Result;

/// The pools kept for reuse have at most this many threads for each core.
const KEPT_THREADS_PER_CORE: usize = 4;
/// Counting the cores reads several files, so a count is trusted for this long.
const COUNT_LIFETIME: Duration = Duration::from_millis(100);

struct Pools {
    /// The most recently used first.
    kept: Vec<Arc<ThreadPool>>,
    cores: Option<(usize, Instant)>,
}

impl Pools {
    const fn new() -> Self {
        Self { kept: Vec::new(), cores: None }
    }

    fn cores(&mut self) -> usize {
        self.cores.take_if(|(_, counted)| counted.elapsed() > COUNT_LIFETIME);
        self.cores.get_or_insert_with(|| (Threads::available(), Instant::now())).0
    }
}

pub fn new_pool(count: usize) -> Result<Arc<ThreadPool>> {
    let builder = ThreadPoolBuilder::new().num_threads(count);
    let built = builder.thread_name(|index| format!("rboost-{index}")).build();
    Ok(Arc::new(built.map_err(std::io::Error::other)?))
}

/// This process's pools, unless their lock may be held by a thread that a fork left behind.
fn own_pools() -> Option<MutexGuard<'static, Pools>> {
    static POOLS: Mutex<Pools> = Mutex::new(Pools::new());
    static OWNER: AtomicU32 = AtomicU32::new(0);
    let process = std::process::id();
    if OWNER.load(Ordering::Relaxed) == process {
        return Some(POOLS.lock().unwrap_or_else(PoisonError::into_inner));
    }
    let mut pools = POOLS.try_lock().ok()?;
    if OWNER.swap(process, Ordering::Relaxed) != process {
        // A fork leaves the pools without threads, and dropping them could block.
        std::mem::forget(std::mem::replace(&mut *pools, Pools::new()));
    }
    Some(pools)
}

/// A recently used pool, or a new one, of `count` threads or one for each core.
pub fn shared_pool(count: Option<usize>) -> Result<Arc<ThreadPool>> {
    let Some(mut pools) = own_pools() else {
        return new_pool(count.unwrap_or_else(Threads::available));
    };
    let (cores, kept) = (pools.cores(), &mut pools.kept);
    let count = count.unwrap_or(cores);
    // Callers with few threads each must not queue on one pool while cores stand idle.
    let same_size =
        || kept.iter().enumerate().filter(|(_, pool)| pool.current_num_threads() == count);
    let idlest = same_size().min_by_key(|(_, pool)| Arc::strong_count(pool));
    let may_add = (same_size().count() + 1) * count <= cores;
    let pool = match idlest.filter(|(_, pool)| Arc::strong_count(pool) == 1 || !may_add) {
        Some((index, _)) => kept.remove(index),
        None => {
            let room = (KEPT_THREADS_PER_CORE * cores).saturating_sub(count);
            while kept.iter().map(|pool| pool.current_num_threads()).sum::<usize>() > room {
                kept.pop();
            }
            new_pool(count)?
        }
    };
    kept.insert(0, pool.clone());
    Ok(pool)
}
