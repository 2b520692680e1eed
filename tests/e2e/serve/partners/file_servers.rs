//! Each server of files, and a way to its files that does not pass through our code.

use std::fs;
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use message_transform_tests::{Daemon, Site, installed, key_pair, openssh};

use super::{encode, fetch};
use crate::cli::eventually;
use crate::services::tls::self_signed;

pub const PASSWORD: &str = "p@ss word";

/// By default its files are in the site's folder `remote`.
pub trait FileServer: Sized {
    fn start(site: &Site) -> Self;
    fn daemon(&self) -> &Daemon;
    /// The kind and the options that log in.
    fn options(&self) -> String;

    fn wrong_options(&self, _: &Site) -> String {
        self.options().replace(PASSWORD, "other secret")
    }

    /// The file appears whole.
    fn put(&self, site: &Site, path: &str, content: &[u8]) {
        site.write("arriving", content);
        let target = site.path(&format!("remote/{path}"));
        fs::create_dir_all(target.parent().unwrap()).and_then(|()| fs::rename(site.path("arriving"), target)).unwrap();
    }

    fn get(&self, site: &Site, path: &str) -> Vec<u8> {
        fs::read(site.path(&format!("remote/{path}"))).unwrap()
    }

    /// The files of a folder, each with its time.
    fn files(&self, site: &Site, folder: &str) -> Vec<(String, SystemTime)> {
        let entries = fs::read_dir(site.path(&format!("remote/{folder}"))).into_iter().flatten().flatten();
        let file = |entry: fs::DirEntry| {
            Some((
                entry.file_name().into_string().ok()?,
                entry.metadata().ok().filter(|it| it.is_file())?.modified().ok()?,
            ))
        };
        entries.filter_map(file).collect()
    }

    /// Without hidden ones, and in order.
    fn names(&self, site: &Site, folder: &str) -> Vec<String> {
        let mut names: Vec<String> =
            self.files(site, folder).into_iter().map(|(name, _)| name).filter(|name| !name.starts_with('.')).collect();
        names.sort();
        names
    }

    /// A source of the folder `in` for the queue `q`.
    fn source(&self, more: &str) -> String {
        format!("[[sources]]\nqueue = 'q'\n{}\ninput = 'in'\nsettle = '0s'\npoll = '50ms'\n{more}\n", self.options())
    }

    /// A destination of the queue `q` for the folder `out`.
    fn destination(&self, more: &str) -> String {
        format!("[[destinations]]\nqueue = 'q'\n{}\npath = 'out'\n{more}\n", self.options())
    }
}

fn make_folders(site: &Site) {
    fs::create_dir_all(site.path("remote/in")).unwrap();
}

pub struct OpenSsh {
    daemon: Daemon,
    pub url: String,
    host_key: String,
}

impl OpenSsh {
    pub fn with_flags(site: &Site, flags: &str) -> Self {
        make_folders(site);
        let (daemon, url) = openssh(site, flags);
        Self { daemon, url, host_key: fs::read_to_string(site.path("host.pub")).unwrap() }
    }
}

impl FileServer for OpenSsh {
    fn start(site: &Site) -> Self {
        Self::with_flags(site, "")
    }

    fn daemon(&self) -> &Daemon {
        &self.daemon
    }

    fn options(&self) -> String {
        format!("kind = 'sftp'\nurl = '{}'\nprivate_key = 'user'\nhost_key = '{}'", self.url, self.host_key.trim())
    }

    fn wrong_options(&self, site: &Site) -> String {
        key_pair(site, "stranger", &["-t", "ed25519"]);
        self.options().replace("'user'", "'stranger'")
    }
}

/// It has no MLSD, and wants each transfer to resume the TLS session.
pub struct Vsftpd {
    daemon: Daemon,
    tls: &'static str,
}

impl Vsftpd {
    pub fn with_settings(site: &Site, tls: &'static str, more: &str) -> Self {
        make_folders(site);
        self_signed(site, "ftp", "IP:127.0.0.1");
        site.write("passwords", format!("{PASSWORD}\n"));
        let daemon = Daemon::start(site, |port| {
            let root = site.path("").display().to_string();
            let on = "listen run_as_launching_user anonymous_enable write_enable anon_upload_enable anon_mkdir_write_enable \
                anon_other_write_enable secure_email_list_enable ssl_enable allow_anon_ssl force_anon_data_ssl force_anon_logins_ssl \
                require_ssl_reuse strict_ssl_read_eof";
            let off = "background anon_world_readable_only seccomp_sandbox isolate isolate_network";
            let switches = on
                .split(' ')
                .map(|name| format!("{name}=YES\n"))
                .chain(off.split(' ').map(|name| format!("{name}=NO\n")));
            let settings = format!(
                "listen_address=127.0.0.1\nlisten_port={port}\nanon_root={root}/remote\nemail_password_file={root}/passwords\n\
                 rsa_cert_file={root}/ftp.pem\nrsa_private_key_file={root}/ftp.key\ndelay_failed_login=0\nmax_per_ip=0\n{more}"
            );
            site.write("vsftpd.conf", switches.collect::<String>() + &settings);
            let mut command = Command::new("/usr/sbin/vsftpd");
            command.arg(site.path("vsftpd.conf"));
            command
        });
        Self { daemon, tls }
    }
}

impl FileServer for Vsftpd {
    fn start(site: &Site) -> Self {
        Self::with_settings(site, "explicit", "")
    }

    fn daemon(&self) -> &Daemon {
        &self.daemon
    }

    fn options(&self) -> String {
        let Self { daemon: Daemon { port, .. }, tls } = self;
        format!(
            "kind = 'ftp'\nurl = 'ftp://127.0.0.1:{port}'\npassword = '{PASSWORD}'\nauthority = 'ftp.pem'\ntls = '{tls}'"
        )
    }
}

/// It has MLSD, and no TLS.
pub struct Pyftpdlib(Daemon);

impl FileServer for Pyftpdlib {
    fn start(site: &Site) -> Self {
        make_folders(site);
        Self(Daemon::start(site, |port| {
            let mut command = installed("python/bin/python");
            command.args([
                "-m",
                "pyftpdlib",
                "-i",
                "127.0.0.1",
                "-p",
                &port.to_string(),
                "-w",
                "-d",
                "remote",
                "-u",
                "u",
                "-P",
                PASSWORD,
            ]);
            command
        }))
    }

    fn daemon(&self) -> &Daemon {
        &self.0
    }

    fn options(&self) -> String {
        format!("kind = 'ftp'\nurl = 'ftp://u@127.0.0.1:{}'\npassword = '{PASSWORD}'\ntls = 'none'", self.0.port)
    }
}

pub struct Graph(Daemon);

impl FileServer for Graph {
    fn start(site: &Site) -> Self {
        make_folders(site);
        Self(Daemon::python(site, "graph.py", &[]))
    }

    fn daemon(&self) -> &Daemon {
        &self.0
    }

    fn options(&self) -> String {
        let url = format!("http://127.0.0.1:{}", self.0.port);
        let login = format!("tenant = 'shop'\nclient_id = 'c'\nclient_secret = '{PASSWORD}'\nlogin_endpoint = '{url}'");
        format!("kind = 'sharepoint'\ndrive = 'b!1'\nendpoint = '{url}'\n{login}")
    }
}

/// The bucket is open to requests without a signature, for the tests. A signature that is given is checked.
pub struct Minio(Daemon);

impl Minio {
    fn url(&self, target: &str) -> String {
        format!("http://127.0.0.1:{}/orders{target}", self.0.port)
    }
}

impl FileServer for Minio {
    fn start(site: &Site) -> Self {
        let minio = Self(Daemon::start(site, |port| {
            let mut command = installed("conda/bin/minio");
            command
                .args(["server", "--quiet", "--address", &format!("127.0.0.1:{port}"), "objects"])
                .env("HOME", site.path(""));
            command.envs([
                ("MINIO_ROOT_USER", "test"),
                ("MINIO_ROOT_PASSWORD", PASSWORD),
                ("MINIO_UPDATE", "off"),
                ("MINIO_BROWSER", "off"),
            ]);
            command
        }));
        let open = r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":"*","Action":"s3:*","Resource":"arn:aws:s3:::orders*"}]}"#;
        for (target, body) in [("", ""), ("?policy=", open)] {
            let signed = [
                "--aws-sigv4",
                "aws:amz:us-east-1:s3",
                "-u",
                &format!("test:{PASSWORD}"),
                "-H",
                "x-amz-content-sha256: UNSIGNED-PAYLOAD",
            ];
            let put = || {
                Command::new("curl")
                    .args(["-fs", "--noproxy", "*", "-X", "PUT", "-d", body, &minio.url(target)])
                    .args(signed)
                    .status()
            };
            eventually("the bucket is made", || put().unwrap().success());
        }
        minio
    }

    fn daemon(&self) -> &Daemon {
        &self.0
    }

    fn options(&self) -> String {
        format!(
            "kind = 's3'\nbucket = 'orders'\nendpoint = 'http://127.0.0.1:{}'\naccess_key = 'test'\nsecret_key = '{PASSWORD}'",
            self.0.port
        )
    }

    fn put(&self, _: &Site, path: &str, content: &[u8]) {
        fetch("PUT", &self.url(&encode(&format!("/{path}"))), content);
    }

    fn get(&self, _: &Site, path: &str) -> Vec<u8> {
        fetch("GET", &self.url(&encode(&format!("/{path}"))), b"")
    }

    fn files(&self, _: &Site, folder: &str) -> Vec<(String, SystemTime)> {
        let mut files = Vec::<(String, SystemTime)>::new();
        loop {
            let last = files
                .last()
                .map(|(name, _)| format!("&marker={}", encode(&format!("{folder}/{name}"))))
                .unwrap_or_default();
            let page = fetch("GET", &self.url(&format!("?delimiter=/&prefix={}/{last}", encode(folder))), b"");
            let page = String::from_utf8(page).unwrap();
            for object in page.split("<Contents>").skip(1) {
                let field = |name: &str| object.split(&format!("<{name}>")).nth(1).unwrap().split('<').next().unwrap();
                let time =
                    chrono::DateTime::parse_from_rfc3339(field("LastModified")).map_or(UNIX_EPOCH, SystemTime::from);
                files.push((field("Key")[folder.len() + 1..].to_owned(), time));
            }
            if page.contains("<IsTruncated>false") {
                return files;
            }
        }
    }
}
