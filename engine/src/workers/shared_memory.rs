//! The memory that a worker shares with its parent: where it is in its work, and the reports that it has not yet sent.
//!
//! Reports gather here so that a batch takes few system calls, and yet a crash loses none that was finished.

use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use memmap2::{MmapOptions, MmapRaw};

const SIZE: usize = 32 << 10;
const CAPACITY: usize = SIZE - size_of::<Header>();
const POSITION_BITS: u32 = 20;

#[repr(C)]
struct Header {
    progress: AtomicU64,
    /// Zero for none.
    line: AtomicU64,
    /// The outbox holds these bytes of all that the worker has reported.
    start: AtomicU64,
    end: AtomicU64,
}

/// A work item's number, the position of a rule in its chain, and the source line of the record that the rule has.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Progress {
    pub item: u64,
    pub position: usize,
    pub line: Option<u64>,
}

pub(super) struct SharedMemory(MmapRaw);

impl SharedMemory {
    /// New memory, and the file by which a worker maps it.
    pub fn create() -> io::Result<(Self, File)> {
        let mut file = super::system::memory_file()?;
        // Written out, since touching a hole on a full disk is a SIGBUS.
        file.write_all(&[0; SIZE])?;
        Ok((Self::map(&file)?, file))
    }

    fn map(file: &File) -> io::Result<Self> {
        if file.metadata()?.len() != SIZE as u64 {
            return Err(io::Error::other("the shared memory is missing"));
        }
        MmapOptions::new().len(SIZE).map_raw(file).map(Self)
    }

    fn header(&self) -> &Header {
        // SAFETY: the map is page-aligned and large enough, and any bytes are valid atomics.
        unsafe { &*self.0.as_ptr().cast() }
    }

    pub fn progress(&self) -> Progress {
        let packed = self.header().progress.load(Acquire);
        let line = Some(self.header().line.load(Acquire)).filter(|line| *line > 0);
        Progress { item: packed >> POSITION_BITS, position: (packed % (1 << POSITION_BITS)) as usize, line }
    }

    /// What the outbox holds beyond the first `received` bytes.
    ///
    /// # Safety
    /// Nothing writes to the outbox while the result lives. In the parent, that means that the worker is dead.
    pub unsafe fn unsent(&self, received: u64) -> &[u8] {
        // SAFETY: it is within the map, and the caller promises that nothing writes to it.
        let outbox = unsafe { std::slice::from_raw_parts(self.0.as_ptr().add(size_of::<Header>()), CAPACITY) };
        let (start, end) = (self.header().start.load(Acquire), self.header().end.load(Acquire));
        let offset = |count: u64| usize::try_from(count.checked_sub(start)?).ok();
        offset(received).zip(offset(end)).and_then(|(from, to)| outbox.get(from..to)).unwrap_or_default()
    }
}

/// The worker's side of a [`SharedMemory`], and its only writer.
pub(super) struct Outbox(SharedMemory);

impl Outbox {
    /// # Safety
    /// No other `Outbox` is opened on this file, in any process.
    pub unsafe fn open(file: &File) -> io::Result<Self> {
        SharedMemory::map(file).map(Self)
    }

    fn header(&self) -> &Header {
        self.0.header()
    }

    pub fn set_progress(&self, Progress { item, position, line }: Progress) {
        self.header().line.store(line.unwrap_or(0), Release);
        self.header().progress.store(item << POSITION_BITS | (position as u64).min((1 << POSITION_BITS) - 1), Release);
    }

    fn pending(&self) -> &[u8] {
        // SAFETY: this is the only writer, and writing needs `&mut self`.
        unsafe { self.0.unsent(self.header().start.load(Acquire)) }
    }

    /// Adds a frame to the outbox, or sends it if it cannot fit.
    pub fn post(&mut self, frame: &[u8], mut socket: impl Write) -> io::Result<()> {
        if self.pending().len() + frame.len() > CAPACITY {
            self.flush(&mut socket)?;
        }
        let end = self.header().end.load(Acquire) + frame.len() as u64;
        if frame.len() > CAPACITY {
            socket.write_all(frame)?;
            self.header().start.store(end, Release);
        } else {
            let at = size_of::<Header>() + self.pending().len();
            assert!(at + frame.len() <= SIZE);
            // SAFETY: it is within the map, and the parent does not read there while we live.
            unsafe { self.0.0.as_mut_ptr().add(at).copy_from_nonoverlapping(frame.as_ptr(), frame.len()) };
        }
        self.header().end.store(end, Release);
        Ok(())
    }

    pub fn flush(&mut self, mut socket: impl Write) -> io::Result<()> {
        socket.write_all(self.pending())?;
        self.header().start.store(self.header().end.load(Acquire), Release);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_socket_and_the_outbox_together_hold_all_that_was_posted() {
        let (parent, file) = SharedMemory::create().unwrap();
        // SAFETY: it is the only outbox.
        let mut worker = unsafe { Outbox::open(&file) }.unwrap();
        // SAFETY: the bytes are copied before the outbox is written again.
        let unsent = |received: usize| unsafe { parent.unsent(received as u64) }.to_vec();
        let (mut socket, mut posted) = (Vec::new(), Vec::new());
        for (number, size) in [1, 9000, 30_000, CAPACITY, 5, CAPACITY + 1, 0, 7, 100_000, 3].into_iter().enumerate() {
            let frame = vec![number as u8; size];
            worker.post(&frame, &mut socket).unwrap();
            posted.extend(frame);
            assert!([&socket[..], &unsent(socket.len())].concat() == posted, "after frame {number}");
        }
        // As after a death in the middle of a flush.
        assert_eq!(unsent(socket.len() + 1), [9, 9]);
    }
}
