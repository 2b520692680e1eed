//! Names this process so that another on the same machine can tell that it has ended. Only Linux gives the means.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

/// The boot, the process namespace and the user. Processes that share them can see each other in `/proc`.
static SCOPE: LazyLock<Option<String>> = LazyLock::new(|| {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = fs::read_link("/proc/self/ns/pid").ok()?;
    Some(format!("{}/{}/{}", boot.trim(), namespace.display(), fs::metadata("/proc/self").ok()?.uid()))
});

/// The id and start time in a `/proc/PID/stat`, unless the process is a zombie.
fn id_and_start(stat: &str) -> Option<String> {
    let (id, _) = stat.split_once(' ')?;
    // The command's name comes in brackets, and may hold anything.
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    Some(format!("{id} {}", fields.nth(18)?))
}

pub(crate) fn own_name() -> Option<String> {
    Some(format!("{} {}", SCOPE.as_ref()?, id_and_start(&fs::read_to_string("/proc/self/stat").ok()?)?))
}

/// Whether the process with this [`own_name`] is known to have ended.
pub(crate) fn has_ended(name: &str) -> bool {
    let Some((scope, process)) = name.split_once(' ') else { return false };
    let Some((id, _)) = process.split_once(' ').filter(|_| SCOPE.as_deref() == Some(scope)) else { return false };
    match fs::read_to_string(format!("/proc/{id}/stat")) {
        Ok(stat) => id_and_start(&stat).as_deref() != Some(process),
        Err(error) => error.kind() == ErrorKind::NotFound,
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn only_a_process_of_this_machine_can_be_known_to_have_ended() {
        let own = own_name().unwrap();
        assert!(!has_ended(&own));
        // The same id with another start time is another process.
        assert!(has_ended(&format!("{own}0")));
        assert!(!has_ended(&format!("elsewhere{own}0")));
    }
}
