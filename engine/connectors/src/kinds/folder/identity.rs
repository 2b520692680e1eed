//! Names a folder itself rather than its path, so that nodes share a lease only if they see the same files.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Holds the name of a folder that several machines may have mounted.
const MARKER: &str = ".msgt-folder-id";

/// Whether only this machine's kernel writes to the folder.
#[cfg(target_os = "linux")]
pub fn is_local(folder: &Path) -> io::Result<bool> {
    // ext2 to ext4, XFS, Btrfs, ZFS, F2FS, bcachefs, tmpfs, ramfs, overlayfs, FAT and exFAT.
    const LOCAL: [u32; 11] = [
        0xef53,
        0x5846_5342,
        0x9123_683e,
        0x2fc1_2fc1,
        0xf2f5_2010,
        0xca45_1a4e,
        0x0102_1994,
        0x8584_58f6,
        0x794c_7630,
        0x4d44,
        0x2011_bab0,
    ];
    Ok(LOCAL.contains(&(rustix::fs::statfs(folder)?.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
pub fn is_local(_: &Path) -> io::Result<bool> {
    Ok(false)
}

/// A local folder has no marker, since a copy of its disk would have the same one.
pub fn name_of(folder: &Path) -> io::Result<String> {
    if is_local(folder)?
        && let Ok(boot) = fs::read_to_string("/proc/sys/kernel/random/boot_id")
    {
        let found = folder.metadata()?;
        return Ok(format!("{} {} {}", boot.trim(), found.dev(), found.ino()));
    }
    marked_name(folder)
}

fn marked_name(folder: &Path) -> io::Result<String> {
    let marker = folder.join(MARKER);
    match fs::read_to_string(&marker) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        read => return read,
    }
    match fs::File::create_new(&marker) {
        // A node that reads it while it is still empty has another lease for a second, and receipts cover that.
        Ok(mut new) => write!(new, "{:032x}", fastrand::u128(..)).inspect_err(|_| _ = fs::remove_file(&marker))?,
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        Err(error) => return Err(error),
    }
    fs::read_to_string(marker)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_has_one_name_by_any_path_and_another_folder_has_another() {
        let [one, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let link = other.path().join("link");
        std::os::unix::fs::symlink(one.path(), &link).unwrap();
        for name in [name_of, marked_name] {
            assert_eq!(name(one.path()).unwrap(), name(&link).unwrap());
            assert_ne!(name(one.path()).unwrap(), name(other.path()).unwrap());
        }
    }
}
