//! Writing a file whole or not at all.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use crate::error::Result;

/// Writes a file. If that fails, or the process is killed, one already at `path` stays as it was.
pub fn write_whole(path: &Path, content: &[u8]) -> Result<()> {
    let old = path.metadata().ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        // A rename would replace the pipe or device itself.
        return Ok(std::fs::write(path, content)?);
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let mut draft = tempfile::Builder::new()
        .prefix(".rboost-")
        .suffix(".tmp")
        .make_in(path.parent().unwrap_or(&path), |path| File::create_new(path))?;
    let file = draft.as_file_mut();
    if let Some(old) = old {
        file.set_permissions(old.permissions())?;
    }
    file.write_all(content)?;
    file.sync_all()?;
    draft.persist(&path).map_err(|failure| failure.error)?;
    Ok(())
}
