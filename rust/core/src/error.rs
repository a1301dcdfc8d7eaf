//! The crate's one error type.

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The parameters, data or model file are wrong. The message names the cause.
    #[error("{0}")]
    Invalid(String),
    /// The caller's interrupt check asked to stop.
    #[error("interrupted")]
    Interrupted,
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The file for the bins, in this directory, could not be made or written.
    #[error("cannot keep the bins in {}: {}", .0.display(), .1)]
    Cache(std::path::PathBuf, #[source] std::io::Error),
    /// The caller's own objective failed.
    #[error(transparent)]
    Callback(Box<dyn std::error::Error + Send + Sync>),
}

pub type Result<T> = std::result::Result<T, Error>;

/// An [`Error::Invalid`] with a formatted message.
macro_rules! invalid {
    ($($message:tt)+) => { $crate::Error::Invalid(format!($($message)+)) };
}

/// Returns an [`Error::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::invalid!($($message)+));
        }
    }};
}

pub(crate) use {ensure, invalid};
