//! The SSH connection: which host key is trusted, how we log in, and the channel that carries SFTP.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use russh::client::{self, Handle, KeyboardInteractiveAuthResponse as Interactive};
use russh::keys::{Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate};
use russh::{ChannelStream, MethodKind, Preferred};
use serde::Deserialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Runtime;

use super::known_hosts;
use super::packet::malformed;
use crate::files::remote::login::Login;
use crate::files::remote::{self, Error, Result};
use crate::{Options, options};

const LONGEST_PACKET: usize = 4 << 20;

#[derive(Deserialize)]
struct Settings {
    url: String,
    password: Option<String>,
    private_key: Option<PathBuf>,
    passphrase: Option<String>,
    #[serde(default, deserialize_with = "options::one_or_many")]
    host_key: Vec<String>,
    known_hosts: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Server {
    pub login: Login,
    key: Option<Arc<PrivateKey>>,
    /// Fingerprints.
    host_keys: Vec<String>,
    known_hosts: Option<PathBuf>,
    /// The kinds of host key to ask for. The one that was trusted last comes first.
    algorithms: Vec<Algorithm>,
    timeout: Duration,
}

pub fn fingerprint(key: &PublicKey) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}

fn pinned(text: &str) -> anyhow::Result<String> {
    let mut words = text.split_whitespace();
    let as_key = |word| russh::keys::parse_public_key_base64(word).ok().map(|key| fingerprint(&key));
    words
        .find_map(|word| if word.starts_with("SHA256:") { Some(word.trim_end_matches('=').to_owned()) } else { as_key(word) })
        .context("`host_key` is neither a fingerprint like SHA256:… nor a public key; without it, the error shows the server's")
}

impl Server {
    pub fn read(options: &mut Options) -> anyhow::Result<Self> {
        let Settings { url, password, private_key, passphrase, host_key, known_hosts } = options.read()?;
        let login = Login::parse(&url, "sftp", 22, password, &mut options.secrets)?;
        ensure!(login.user.is_some(), "the URL names no user: write sftp://user@host");
        ensure!(login.password.is_some() || private_key.is_some(), "give `password` or `private_key`");
        passphrase.iter().for_each(|passphrase| options.secrets.add(passphrase));
        let key = private_key.map(|file| {
            let text = String::from_utf8_lossy(&options.read_file(&file)?).replace('\u{feff}', "");
            let key = russh::keys::decode_secret_key(&text, passphrase.as_deref());
            key.map(Arc::new).ok().with_context(|| {
                let advice = "`ssh-keygen -p -f FILE` converts an older encryption";
                format!("{} has no private key, or `passphrase` is missing or wrong; {advice}", file.display())
            })
        });
        Ok(Self {
            login,
            key: key.transpose()?,
            host_keys: host_key.iter().map(|text| pinned(text)).collect::<anyhow::Result<_>>()?,
            known_hosts: known_hosts
                .map(|file| options.read_file(&file).map(|_| options.environment.folder.join(file)))
                .transpose()?,
            algorithms: Preferred::DEFAULT.key.to_vec(),
            timeout: remote::timeout(options)?,
        })
    }

    pub fn connect(&mut self) -> Result<Channel> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut handle = self.handshake(&runtime)?;
        let stream = within(&runtime, self.timeout, async {
            if !self.log_in(&mut handle).await.map_err(Error::down)? {
                return Err(Error::down("the server refused the login: check the user, and the password or key"));
            }
            let channel = handle.channel_open_session().await.map_err(Error::down)?;
            channel.request_subsystem(false, "sftp").await.map_err(Error::down)?;
            Ok(channel.into_stream())
        })?;
        Ok(Channel { stream: Some(stream), _handle: handle, runtime, timeout: self.timeout })
    }

    fn trusted(&self) -> Result<Vec<String>> {
        let file = self.known_hosts.as_ref().map(std::fs::read).transpose();
        let file = file.map_err(|why| Error::down(format!("cannot read `known_hosts`: {why}")))?.unwrap_or_default();
        Ok(known_hosts::trusted(&String::from_utf8_lossy(&file), &self.login.host, self.login.port, &self.host_keys))
    }

    /// A server has a key of each kind, and a fingerprint does not tell which is meant. So each kind is asked for.
    fn handshake(&mut self, runtime: &Runtime) -> Result<Handle<HostCheck>> {
        let trusted = self.trusted()?;
        let (mut untried, mut tried, mut shown) = (self.algorithms.clone(), Vec::new(), Vec::new());
        while !untried.is_empty() {
            let mut config = client::Config::default();
            config.preferred.key = untried.clone().into();
            let socket = self.login.connect(self.timeout)?;
            socket.set_nonblocking(true)?;
            let greeted = within(runtime, self.timeout, async {
                Ok(client::connect_stream(
                    Arc::new(config),
                    tokio::net::TcpStream::from_std(socket)?,
                    HostCheck(trusted.clone()),
                )
                .await)
            })?;
            match greeted {
                Ok(handle) => {
                    self.algorithms = [untried, tried].concat();
                    return Ok(handle);
                }
                Err(Failure::Untrusted(key)) => {
                    let is_its_kind = |kind: &mut Algorithm| {
                        *kind == key.algorithm() || kind.clone().is_rsa() && key.algorithm().is_rsa()
                    };
                    let before = tried.len();
                    tried.extend(untried.extract_if(.., is_its_kind));
                    shown.push(format!("{} ({})", fingerprint(&key), key.algorithm()));
                    if tried.len() == before {
                        break;
                    }
                }
                Err(Failure::Ssh(russh::Error::NoCommonAlgo { .. })) if !shown.is_empty() => break,
                Err(Failure::Ssh(error)) => return Err(Error::down(format!("SSH failed: {error}"))),
            }
        }
        let state = if trusted.is_empty() { "is unknown" } else { "has changed, or another host answers" };
        Err(Error::down(format!(
            "the server's host key {state}. It shows {}. Have the partner confirm that, and set it as `host_key`",
            shown.join(", ")
        )))
    }

    async fn log_in(&self, handle: &mut Handle<HostCheck>) -> std::result::Result<bool, russh::Error> {
        let user = self.login.user.as_deref().unwrap_or_default();
        let first = match &self.key {
            Some(key) => {
                let hash =
                    if key.algorithm().is_rsa() { handle.best_supported_rsa_hash().await?.flatten() } else { None };
                handle.authenticate_publickey(user, PrivateKeyWithHashAlg::new(key.clone(), hash)).await?
            }
            None => handle.authenticate_none(user).await?,
        };
        let (client::AuthResult::Failure { remaining_methods, .. }, Some(password)) = (&first, &self.login.password)
        else {
            return Ok(first.success());
        };
        // Only one way is tried, since servers lock an account after a few failures.
        if remaining_methods.contains(&MethodKind::Password)
            || !remaining_methods.contains(&MethodKind::KeyboardInteractive)
        {
            return Ok(handle.authenticate_password(user, password).await?.success());
        }
        let mut answer = handle.authenticate_keyboard_interactive_start(user, None).await?;
        let mut password = Some(password.clone());
        while let Interactive::InfoRequest { prompts, .. } = &answer {
            let Some(responses) = prompts.iter().map(|_| password.take()).collect() else { break };
            answer = handle.authenticate_keyboard_interactive_respond(responses).await?;
        }
        Ok(matches!(answer, Interactive::Success))
    }
}

fn within<T>(runtime: &Runtime, timeout: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    runtime.block_on(async { tokio::time::timeout(timeout, work).await.map_err(std::io::Error::from)? })
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("the host key is not trusted")]
    Untrusted(Box<PublicKey>),
    #[error(transparent)]
    Ssh(#[from] russh::Error),
}

/// Has the trusted fingerprints.
struct HostCheck(Vec<String>);

impl client::Handler for HostCheck {
    type Error = Failure;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> std::result::Result<bool, Failure> {
        match shown {
            PublicKeyOrCertificate::PublicKey { key, .. } if self.0.contains(&fingerprint(key)) => Ok(true),
            PublicKeyOrCertificate::PublicKey { key, .. } => Err(Failure::Untrusted(Box::new(key.clone()))),
            PublicKeyOrCertificate::Certificate(_) => Ok(false),
        }
    }
}

/// Carries packets. The connection works only while one is being sent or awaited.
pub struct Channel {
    /// Absent only while it is dropped.
    stream: Option<ChannelStream<client::Msg>>,
    _handle: Handle<HostCheck>,
    runtime: Runtime,
    timeout: Duration,
}

impl Channel {
    pub fn send(&mut self, packet: &[u8]) -> Result<()> {
        let stream = self.stream.as_mut().ok_or_else(malformed)?;
        within(&self.runtime, self.timeout, async { Ok(stream.write_all(packet).await?) })
    }

    pub fn receive(&mut self) -> Result<Vec<u8>> {
        let stream = self.stream.as_mut().ok_or_else(malformed)?;
        within(&self.runtime, self.timeout, async {
            let length = Some(stream.read_u32().await? as usize).filter(|length| *length <= LONGEST_PACKET);
            let mut packet = vec![0; length.ok_or_else(malformed)?];
            stream.read_exact(&mut packet).await?;
            Ok(packet)
        })
    }
}

impl Drop for Channel {
    /// The library starts a task when a stream is dropped.
    fn drop(&mut self) {
        let _context = self.runtime.enter();
        self.stream = None;
    }
}
