//! Where bins are kept: in memory, or in a file that is mapped into it.
//!
//! The file is filled by ordinary writes, and only read through the mapping. So a full disk is an
//! error from a write, where a store to a mapped page would end the process.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use bytemuck::Pod;
use memmap2::{MmapOptions, MmapRaw};

use super::blocks;
use crate::error::{Error, Result};
use crate::kernels::buffer::Buffer;
use crate::memory;
use crate::threads::Threads;

/// Less than a page stays in memory.
const LEAST_BYTES: usize = 4096;
const ALIGNMENT: u64 = 64;

/// The default is memory.
#[derive(Default)]
pub struct Cache(Option<Disk>);

struct Disk {
    directory: PathBuf,
    state: Mutex<DiskState>,
}

struct DiskState {
    file: File,
    length: u64,
    /// The last mapping and its start. Columns share one, as a process may have only so many.
    mapped: Option<(u64, Arc<MmapRaw>)>,
}

impl Cache {
    /// The file has no name, so the system frees it with its last buffer, however the process ends.
    pub fn new(directory: Option<&Path>) -> Result<Self> {
        let Some(directory) = directory.map(Path::to_owned) else {
            return Ok(Self::default());
        };
        let file = tempfile::tempfile_in(&directory)
            .map_err(|cause| Error::Cache(directory.clone(), cause))?;
        let state = Mutex::new(DiskState { file, length: 0, mapped: None });
        Ok(Self(Some(Disk { directory, state })))
    }

    pub fn is_on_disk(&self) -> bool {
        self.0.is_some()
    }

    /// Room for `length` cells, all of which must then be written.
    pub fn draft<T: Pod>(&self, length: usize) -> Result<Draft<'_, T>> {
        let size = length * size_of::<T>();
        let Some(disk) = self.0.as_ref().filter(|_| size >= LEAST_BYTES) else {
            return Ok(Draft(Place::Memory(bytemuck::zeroed_vec(length))));
        };
        let start = disk.with(|state| {
            let start = state.length.next_multiple_of(ALIGNMENT);
            state.length = start + size as u64;
            state.file.set_len(state.length).map(|()| start)
        })?;
        Ok(Draft(Place::Disk { disk, start, length }))
    }

    /// [`Self::draft`] for so many bytes that one thread should not clear them alone.
    pub fn large_draft(&self, length: usize, threads: &Threads) -> Result<Draft<'_, u8>> {
        match self.is_on_disk() {
            true => self.draft(length),
            false => Ok(Draft(Place::Memory(memory::zeros(length, threads)?))),
        }
    }

    /// Takes over finished cells.
    pub fn keep<T: Pod + Send + Sync>(&self, cells: Vec<T>) -> Result<Buffer<T>> {
        if !self.is_on_disk() {
            return Ok(cells.into());
        }
        let mut draft = self.draft(cells.len())?;
        for mut piece in draft.pieces(0..cells.len(), 1 << 16).zip(cells.chunks(1 << 16)) {
            piece.0.cells().copy_from_slice(piece.1);
            piece.0.commit()?;
        }
        draft.finish()
    }
}

impl Disk {
    fn with<R>(&self, work: impl FnOnce(&mut DiskState) -> io::Result<R>) -> Result<R> {
        work(&mut self.state.lock().unwrap_or_else(PoisonError::into_inner))
            .map_err(|cause| Error::Cache(self.directory.clone(), cause))
    }
}

enum Place<'a, M> {
    Memory(M),
    Disk { disk: &'a Disk, start: u64, length: usize },
}

/// A [`Buffer`] that is being written.
pub struct Draft<'a, T>(Place<'a, Vec<T>>);

impl<T: Pod + Send + Sync> Draft<'_, T> {
    /// These cells, in pieces of at most `size` that tasks can fill side by side.
    pub fn pieces(
        &mut self,
        cells: Range<usize>,
        size: usize,
    ) -> impl Iterator<Item = Piece<'_, T>> {
        let mut rest = match &mut self.0 {
            Place::Memory(all) => Place::Memory(&mut all[cells.clone()]),
            &mut Place::Disk { disk, start, length } => {
                assert!(cells.end <= length);
                Place::Disk { disk, start: start + (cells.start * size_of::<T>()) as u64, length }
            }
        };
        blocks(cells.len(), size).map(move |block| {
            let place = match &mut rest {
                Place::Memory(rest) => {
                    Place::Memory(rest.split_off_mut(..block.len()).expect("the blocks fit"))
                }
                &mut Place::Disk { disk, start, .. } => Place::Disk {
                    disk,
                    start: start + (block.start * size_of::<T>()) as u64,
                    length: block.len(),
                },
            };
            Piece { place, scratch: Vec::new() }
        })
    }

    /// Has `fill` write these cells, unless there are none.
    pub fn write(&mut self, cells: Range<usize>, fill: impl FnOnce(&mut [T])) -> Result<()> {
        self.pieces(cells.clone(), cells.len().max(1)).next().map_or(Ok(()), |mut piece| {
            fill(piece.cells());
            piece.commit()
        })
    }

    pub fn finish(self) -> Result<Buffer<T>> {
        let (disk, start, length) = match self.0 {
            Place::Memory(cells) => return Ok(cells.into()),
            Place::Disk { disk, start, length } => (disk, start, length),
        };
        let end = start + (length * size_of::<T>()) as u64;
        disk.with(|state| {
            let covers = |(from, map): &(u64, Arc<MmapRaw>)| {
                *from <= start && end <= from + map.len() as u64
            };
            let (from, map) = match state.mapped.take().filter(covers) {
                Some(mapped) => mapped,
                None => (
                    start,
                    Arc::new(MmapOptions::new().offset(start).map_raw_read_only(&state.file)?),
                ),
            };
            state.mapped = Some((from, map.clone()));
            Ok(Buffer::mapped(map, (start - from) as usize, length))
        })
    }
}

/// A part of a [`Draft`] for one task to fill, and then commit.
pub struct Piece<'a, T> {
    place: Place<'a, &'a mut [T]>,
    scratch: Vec<T>,
}

impl<T: Pod> Piece<'_, T> {
    #[inline]
    pub fn cells(&mut self) -> &mut [T] {
        match &mut self.place {
            Place::Memory(cells) => cells,
            Place::Disk { length, .. } => {
                self.scratch.resize(*length, T::zeroed());
                &mut self.scratch
            }
        }
    }

    pub fn commit(mut self) -> Result<()> {
        let Place::Disk { disk, start, .. } = self.place else { return Ok(()) };
        disk.with(|state| {
            state.file.seek(SeekFrom::Start(start))?;
            state.file.write_all(bytemuck::cast_slice(self.cells()))
        })
    }
}
