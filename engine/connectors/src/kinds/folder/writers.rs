//! Finds out whether a file is open for writing. Only Linux gives the means, and only for writers on this machine.
//!
//! A lease gives a sure answer, but only to the file's owner or a process with `CAP_LEASE`. For other files, inotify
//! tells of the writers that have come since the folder has been watched.

#[cfg(not(target_os = "linux"))]
pub use elsewhere::Writers;
#[cfg(target_os = "linux")]
pub use linux::Writers;

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::HashMap;
    use std::ffi::{OsStr, OsString};
    use std::fs::File;
    use std::io::{self, ErrorKind};
    use std::mem::MaybeUninit;
    use std::os::fd::{AsRawFd, OwnedFd};
    use std::os::unix::ffi::OsStrExt;
    use std::path::Path;

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

    use crate::kinds::folder::identity;

    /// Not every C library names it.
    const F_SETSIG: libc::c_int = 10;

    /// What is known of one name. The kernel merges equal events, so the count can be too low or too high.
    #[derive(Clone, Copy, Default)]
    struct Use {
        opens: u32,
        /// It has been created or changed, and no writer has closed it since.
        is_written: bool,
    }

    #[derive(Default)]
    pub struct Writers {
        is_local: bool,
        events: Option<OwnedFd>,
        uses: HashMap<OsString, Use>,
        /// That of the file which has just lost its name, with the cookie of the rename.
        renamed: Option<(u32, Use)>,
    }

    impl Writers {
        pub fn watch(folder: &Path) -> Self {
            let wanted = (WatchFlags::ALL_EVENTS - WatchFlags::ACCESS - WatchFlags::ATTRIB) | WatchFlags::EXCL_UNLINK;
            let events = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)
                .and_then(|events| inotify::add_watch(&events, folder, wanted).map(|_| events))
                .inspect_err(|error| {
                    tracing::warn!("cannot see which of other users' files are being written: {error}")
                });
            Self { is_local: identity::is_local(folder).unwrap_or(false), events: events.ok(), ..Self::default() }
        }

        /// Reads the events so far.
        pub fn update(&mut self) {
            let Some(events) = &self.events else { return };
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let mut reader = inotify::Reader::new(events, &mut buffer);
            while let Ok(event) = reader.next() {
                let flags = event.events();
                if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
                    self.uses.clear();
                }
                let Some(name) = event.file_name().filter(|_| !flags.contains(ReadFlags::ISDIR)) else { continue };
                let name = OsStr::from_bytes(name.to_bytes());
                let before = self.uses.remove(name).unwrap_or_default();
                let after = match flags {
                    ReadFlags::CREATE => Some(Use { opens: 0, is_written: true }),
                    ReadFlags::OPEN => Some(Use { opens: before.opens.saturating_add(1), ..before }),
                    // A change by path, such as of the time, leaves nothing open.
                    ReadFlags::MODIFY if before.opens > 0 => Some(Use { is_written: true, ..before }),
                    ReadFlags::CLOSE_NOWRITE if before.opens > 1 => Some(Use { opens: before.opens - 1, ..before }),
                    ReadFlags::MOVED_FROM => {
                        self.renamed = Some((event.cookie(), before));
                        None
                    }
                    ReadFlags::MOVED_TO => self.renamed.take_if(|(cookie, _)| *cookie == event.cookie()).map(|it| it.1),
                    _ => None,
                };
                self.uses.extend(after.map(|after| (name.to_owned(), after)));
            }
        }

        /// Whether a writer was seen to open it, and not to close it. Ask before opening it.
        pub fn seems_open(&mut self, name: &OsStr) -> bool {
            self.update();
            self.uses.get(name).is_some_and(|it| it.opens > 0 && it.is_written)
        }

        /// Whether any process has it open for writing, if that can be known for sure.
        #[allow(unsafe_code)]
        pub fn is_open(&self, file: &File) -> Option<bool> {
            let control = |command, argument: libc::c_int| {
                // SAFETY: the descriptor is open, and these commands take a number and touch no memory.
                match unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } {
                    -1 => Err(io::Error::last_os_error()),
                    _ => Ok(()),
                }
            };
            // A network file system refuses leases for reasons of its own.
            self.is_local.then_some(())?;
            // A writer that comes during the lease sends a signal. The usual one would end this process.
            control(F_SETSIG, libc::SIGURG).ok()?;
            match control(libc::F_SETLEASE, libc::F_RDLCK) {
                Ok(()) => control(libc::F_SETLEASE, libc::F_UNLCK).ok().map(|()| false),
                Err(error) => (error.kind() == ErrorKind::WouldBlock).then_some(true),
            }
        }
    }

    #[cfg(test)]
    mod tests {
        use std::fs;
        use std::io::Write;

        use super::*;

        #[test]
        fn events_follow_a_writer_through_a_rename_and_take_no_other_use_for_one() {
            let folder = tempfile::tempdir().unwrap();
            let path = |name: &str| folder.path().join(name);
            let mut writers = Writers::watch(folder.path());
            let mut seems_open = |name: &str| writers.seems_open(name.as_ref());
            let mut upload = File::create(path("a")).unwrap();
            assert!(seems_open("a"));
            upload.write_all(b"1").unwrap();
            fs::read(path("a")).unwrap();
            fs::rename(path("a"), path("b")).unwrap();
            assert!(seems_open("b") && !seems_open("a"));
            drop(upload);
            assert!(!seems_open("b"));

            let _reader = File::open(path("b")).unwrap();
            fs::hard_link(path("b"), path("c")).unwrap();
            assert!(!seems_open("b") && !seems_open("c"));
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    #[derive(Default)]
    pub struct Writers;

    impl Writers {
        pub fn watch(_: &std::path::Path) -> Self {
            Self
        }

        pub fn update(&mut self) {}

        pub fn seems_open(&mut self, _: &std::ffi::OsStr) -> bool {
            false
        }

        pub fn is_open(&self, _: &std::fs::File) -> Option<bool> {
            None
        }
    }
}
