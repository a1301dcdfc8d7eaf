//! The pools that this process keeps.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::Threads;
use crate::error::Result;

/// The pools kept for reuse have at most this many threads for each core.
const KEPT_THREADS_PER_CORE: usize = 4;
/// Counting the cores reads several files, so a count is trusted for this long.
const COUNT_LIFETIME: Duration = Duration::from_millis(100);

struct Pools {
    process: u32,
    /// The most recently used first.
    kept: Vec<Arc<ThreadPool>>,
    cores: Option<(usize, Instant)>,
}

impl Pools {
    const fn new(process: u32) -> Self {
        Self { process, kept: Vec::new(), cores: None }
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

/// A recently used pool, or a new one, of `count` threads or one for each core.
pub fn shared_pool(count: Option<usize>) -> Result<Arc<ThreadPool>> {
    static POOLS: Mutex<Pools> = Mutex::new(Pools::new(0));
    let pools = &mut *POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    if pools.process != std::process::id() {
        // A fork leaves the pools without threads, and dropping them could block.
        std::mem::forget(std::mem::replace(pools, Pools::new(std::process::id())));
    }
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
