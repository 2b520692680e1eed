//! OpenSSH's server, for the user who runs the tests.

use std::process::Command;

use crate::{Daemon, Site};

/// Makes the files `NAME` and `NAME.pub` with these arguments of `ssh-keygen`.
pub fn key_pair(site: &Site, name: &str, arguments: &[&str]) {
    let made = Command::new("ssh-keygen")
        .args(["-q", "-N", "", "-f", name])
        .args(arguments)
        .current_dir(site.path(""))
        .status();
    assert!(made.expect("ssh-keygen is installed").success());
}

/// It serves the site's folder `remote` to the holder of the key `user`. Its own keys are `host` and `host-ecdsa`.
/// `flags` are those of `sftp-server`. Also gives its URL.
pub fn openssh(site: &Site, flags: &str) -> (Daemon, String) {
    [("host", "ed25519"), ("host-ecdsa", "ecdsa"), ("user", "ed25519")]
        .into_iter()
        .for_each(|(name, kind)| key_pair(site, name, &["-t", kind]));
    std::fs::create_dir_all(site.path("remote")).expect("the folder is made");
    let path = |name: &str| site.path(name).display().to_string();
    let daemon = Daemon::start(site, |port| {
        let mut command = Command::new("/usr/sbin/sshd");
        command.args(["-D", "-e", "-f", "/dev/null", "-h", &path("host"), "-h", &path("host-ecdsa")]);
        let settings = [
            format!("ListenAddress=127.0.0.1:{port}"),
            format!("AuthorizedKeysFile={}", path("user.pub")),
            format!("Subsystem=sftp internal-sftp -d {} {flags}", path("remote")),
        ];
        let fixed = ["PidFile=none", "StrictModes=no", "PasswordAuthentication=no", "KbdInteractiveAuthentication=no"];
        command.args(settings.iter().map(String::as_str).chain(fixed).flat_map(|setting| ["-o", setting]));
        command
    });
    let user = Command::new("id").arg("-un").output().expect("id runs").stdout;
    let url = format!("sftp://{}@127.0.0.1:{}", String::from_utf8_lossy(&user).trim(), daemon.port);
    (daemon, url)
}
