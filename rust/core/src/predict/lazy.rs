//! A value that is made on first use, by work that can be interrupted.

use std::sync::{Mutex, OnceLock, TryLockError};
use std::time::Duration;

use crate::error::Result;
use crate::threads::Threads;

const WAIT: Duration = Duration::from_micros(200);

pub(crate) struct Lazy<T> {
    value: OnceLock<T>,
    making: Mutex<()>,
}

impl<T> Lazy<T> {
    pub fn new() -> Self {
        Self { value: OnceLock::new(), making: Mutex::new(()) }
    }

    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    /// One caller at a time runs `make`, until one succeeds. The others wait, and can give up.
    ///
    /// `make` must start no parallel work: its thread could steal a task that waits for it.
    #[inline]
    pub fn get_or_make(&self, threads: &Threads, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        let _making = loop {
            if let Some(value) = self.get() {
                return Ok(value);
            }
            threads.check()?;
            match self.making.try_lock() {
                Ok(guard) => break guard,
                Err(TryLockError::Poisoned(poisoned)) => break poisoned.into_inner(),
                Err(TryLockError::WouldBlock) => std::thread::sleep(WAIT),
            }
        };
        match self.get() {
            Some(value) => Ok(value),
            None => make().map(|value| self.value.get_or_init(|| value)),
        }
    }
}
