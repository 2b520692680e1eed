//! The outside systems that classes call by name.
// With no driver built in, what the drivers share goes unused.
#![cfg_attr(not(all(feature = "sqlite", feature = "postgres", feature = "http")), allow(dead_code))]

mod connection;
mod declaration;
#[cfg(feature = "http")]
mod http;
mod pool;
#[cfg(feature = "postgres")]
mod postgres;
mod session;
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;
mod stand_in;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use connection::{ServiceConnection, ServiceError};
pub use declaration::ServiceDeclaration;
use message_transform_api::{Json, did_you_mean};
pub(crate) use session::Session;
pub use stand_in::StandIn;

use crate::failure::Fault;
use crate::variables::{ExpandError, Secrets};
use crate::{Error, Result};

/// The most that one call may give.
const MAX_RESULT_BYTES: usize = 16 << 20;
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// A database or HTTP server with named functions, for classes to call. Nothing connects until a class does.
///
/// In a URL, a password or a header, `${NAME}` stands for that environment variable and `${file:PATH}` for that
/// file's text. No error shows their values. `$${` is a literal `${`.
///
/// ```
/// # #[cfg(feature = "sqlite")]
/// let erp = message_transform::Service::sqlite("erp.db")
///     .function("price", "SELECT price FROM article WHERE sku = :sku")
///     .function("book", "INSERT INTO booking (number, total) VALUES (:number, :total)");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Service {
    spec: Arc<Spec>,
    /// Made on first use, and shared by clones, so that they share idle connections.
    ready: Arc<OnceLock<Result<Ready, String>>>,
}

/// The declared services, by value chain and name.
pub(crate) type Services = HashMap<(i64, String), Service>;

#[derive(Clone)]
enum Target {
    Sqlite(PathBuf),
    Postgres(String),
    Http(String),
}

#[derive(Clone)]
struct Spec {
    target: Target,
    /// Where relative paths start.
    folder: PathBuf,
    #[cfg(feature = "http")]
    http: crate::http::Options,
    password: Option<String>,
    headers: BTreeMap<String, String>,
    timeout: Duration,
    /// A declared time-out with a variable in it, which replaces `timeout` once it is expanded.
    timeout_text: Option<String>,
    functions: BTreeMap<String, String>,
    read_only: BTreeSet<String>,
    empty_on_404: BTreeSet<String>,
    stand_in: Option<Arc<dyn StandIn>>,
}

struct Ready {
    driver: Arc<dyn Driver>,
    secrets: Secrets,
}

impl Service {
    fn new(target: Target) -> Self {
        let spec = Spec {
            target,
            folder: PathBuf::new(),
            #[cfg(feature = "http")]
            http: crate::http::Options::default(),
            timeout_text: None,
            password: None,
            headers: BTreeMap::new(),
            timeout: Duration::from_secs(10),
            functions: BTreeMap::new(),
            read_only: BTreeSet::new(),
            empty_on_404: BTreeSet::new(),
            stand_in: None,
        };
        Self { spec: Arc::new(spec), ready: Arc::default() }
    }

    fn with(mut self, change: impl FnOnce(&mut Spec)) -> Self {
        change(Arc::make_mut(&mut self.spec));
        Self { ready: Arc::default(), ..self }
    }

    /// An SQLite file, which must exist by the time of the first call.
    #[cfg(feature = "sqlite")]
    pub fn sqlite(file: impl Into<PathBuf>) -> Self {
        Self::new(Target::Sqlite(file.into()))
    }

    /// A PostgreSQL database, such as `postgres://app@db.example/erp`.
    #[cfg(feature = "postgres")]
    pub fn postgres(url: impl Into<String>) -> Self {
        Self::new(Target::Postgres(url.into()))
    }

    /// An HTTP server, by the URL that the paths of its functions are added to.
    #[cfg(feature = "http")]
    pub fn http(url: impl Into<String>) -> Self {
        Self::new(Target::Http(url.into()))
    }

    /// Adds a function: one SQL statement with `:name` binds, or a request such as `GET /prices/{sku}`.
    pub fn function(self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.with(|spec| drop(spec.functions.insert(name.into(), text.into())))
    }

    /// Declares that an HTTP function changes nothing, so that a dry run may call it.
    pub fn read_only(self, function: impl Into<String>) -> Self {
        self.with(|spec| _ = spec.read_only.insert(function.into()))
    }

    /// Makes an HTTP function give no rows for a 404, rather than fail.
    pub fn empty_on_404(self, function: impl Into<String>) -> Self {
        self.with(|spec| _ = spec.empty_on_404.insert(function.into()))
    }

    /// Adds a header to every HTTP request.
    pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|spec| drop(spec.headers.insert(name.into(), value.into())))
    }

    /// Sets the PostgreSQL password, which needs no escaping here as it would in the URL.
    pub fn password(self, password: impl Into<String>) -> Self {
        self.with(|spec| spec.password = Some(password.into()))
    }

    /// Sets how long connecting, waiting for a lock or one call may take. The default is 10 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|spec| (spec.timeout, spec.timeout_text) = (timeout, None))
    }

    /// Finds the mistakes that need no connection, such as an unset variable. Otherwise the first call does.
    pub fn check(&self) -> Result<()> {
        self.ready().map(drop).map_err(|fault| Error::Invalid(fault.reason))
    }

    /// A mistake here is the operator's and not the message's, so it is retryable.
    fn ready(&self) -> Result<&Ready, Fault> {
        let prepare = || {
            let mut secrets = Secrets::default();
            let spec = self.spec.expand(&mut secrets);
            let driver = spec.and_then(|spec| spec.driver(&mut secrets)).map_err(|why| secrets.hide(&why))?;
            Ok(Ready { driver, secrets })
        };
        self.ready.get_or_init(prepare).as_ref().map_err(Fault::retry)
    }

    fn open(&self) -> Result<Box<dyn Link>, Fault> {
        let connect = || self.ready()?.driver.clone().open();
        self.spec.stand_in.clone().map_or_else(connect, |stand_in| stand_in::link(self, stand_in, connect))
    }

    fn require(&self, function: &str) -> Result<(), Fault> {
        self.spec.require(function).map_err(Fault::retry)
    }

    /// Whether a rollback leaves no trace of a call to `function`. A dry run makes no other calls.
    fn can_undo(&self, function: &str) -> bool {
        let is_replaced = self.spec.stand_in.as_ref().is_some_and(|stand_in| !stand_in.is_recording());
        is_replaced || !matches!(self.spec.target, Target::Http(_)) || self.spec.read_only.contains(function)
    }

    /// A fault as classes and logs may see it.
    fn report(&self, name: &str, fault: Fault) -> Fault {
        let reason = match self.ready() {
            Ok(ready) => ready.secrets.hide(&fault.reason),
            Err(_) => fault.reason,
        };
        Fault { reason: format!("service {name}: {reason:.1000}"), ..fault }
    }
}

/// Leaves out the URL and the headers, which may hold secrets.
impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Service").field("functions", &self.spec.functions.keys()).finish_non_exhaustive()
    }
}

impl Spec {
    fn require(&self, function: &str) -> Result<(), String> {
        if self.functions.contains_key(function) {
            return Ok(());
        }
        Err(format!("no function `{function}` is declared{}", did_you_mean(function, self.functions.keys())))
    }

    fn compile<T>(&self, compile: impl Fn(&str) -> Result<T, String>) -> Result<HashMap<String, T>, String> {
        let compile = |(name, text): (&String, &String)| {
            Ok((name.clone(), compile(text).map_err(|why| format!("function `{name}`: {why}"))?))
        };
        self.functions.iter().map(compile).collect()
    }

    /// A copy with the variables expanded. Functions have their own placeholders, and are left alone.
    fn expand(&self, secrets: &mut Secrets) -> Result<Self, String> {
        let mut spec = self.clone();
        spec.expand_texts(secrets).map_err(|error| error.to_string())?;
        if let Some(text) = &spec.timeout_text {
            spec.timeout = humantime::parse_duration(text).map_err(|why| format!("timeout: {why}"))?;
        }
        Ok(spec)
    }

    fn expand_texts(&mut self, secrets: &mut Secrets) -> Result<(), ExpandError> {
        let url = match &mut self.target {
            Target::Postgres(url) | Target::Http(url) => Some(url),
            Target::Sqlite(file) => {
                if let Some(text) = file.to_str() {
                    // A file's name may really have `${` in it.
                    let (expanded, kept) = secrets.expand_or_keep(text, &self.folder)?;
                    kept.iter().for_each(|why| tracing::warn!("the SQLite path {text} is taken literally: {why}"));
                    *file = expanded.into();
                }
                *file = self.folder.join(&file);
                None
            }
        };
        for text in
            url.into_iter().chain(&mut self.password).chain(&mut self.timeout_text).chain(self.headers.values_mut())
        {
            *text = secrets.expand(text, &self.folder)?;
        }
        #[cfg(feature = "http")]
        {
            self.http = std::mem::take(&mut self.http).expand(secrets, &self.folder)?;
        }
        Ok(())
    }

    #[allow(unused_variables, reason = "SQLite has no secrets")]
    fn driver(&self, secrets: &mut Secrets) -> Result<Arc<dyn Driver>, String> {
        self.read_only.union(&self.empty_on_404).try_for_each(|function| self.require(function))?;
        if !(Duration::from_millis(1)..=MAX_TIMEOUT).contains(&self.timeout) {
            return Err("`timeout` must be from 1ms to 24h".to_owned());
        }
        let has_http_options = !self.headers.is_empty() || !self.empty_on_404.is_empty();
        if has_http_options && !matches!(self.target, Target::Http(_)) {
            return Err("`headers` and `empty_on_404` are only for HTTP".to_owned());
        }
        if !matches!(self.target, Target::Postgres(_)) && self.password.is_some() {
            return Err("`password` is only for PostgreSQL".to_owned());
        }
        match &self.target {
            #[cfg(feature = "sqlite")]
            Target::Sqlite(file) => Ok(pool::Pool::driver(sqlite::Sqlite::new(file, self)?)),
            #[cfg(feature = "postgres")]
            Target::Postgres(url) => Ok(pool::Pool::driver(postgres::Postgres::new(url, self, secrets)?)),
            #[cfg(feature = "http")]
            Target::Http(url) => Ok(Arc::new(http::Http::new(url, self, secrets)?)),
            #[allow(unreachable_patterns)]
            _ => Err("its kind is not built in; turn on the feature `sqlite`, `postgres` or `http`".to_owned()),
        }
    }
}

/// One kind of service.
trait Driver: Send + Sync {
    fn open(self: Arc<Self>) -> Result<Box<dyn Link>, Fault>;
}

/// What can be done to a transaction.
#[derive(Clone, Copy, PartialEq)]
enum Action {
    Begin,
    Commit,
    Rollback,
    /// Remembers this point, in place of the last one.
    Mark,
    /// Goes back to the mark.
    Undo,
}

/// An open connection. Dropping it rolls back.
trait Link {
    fn control(&mut self, action: Action) -> Result<(), Fault>;
    /// Calls a declared function with an object, and gives a JSON array of rows.
    fn call(&mut self, function: &str, parameters: &Json) -> Result<String, Fault>;
}

fn parameter<'a>(parameters: &'a Json, name: &str) -> Result<&'a Json, Fault> {
    parameters.get(name).ok_or_else(|| {
        let given = if let Json::Object(members) = parameters { members.as_slice() } else { &[] };
        Fault::failed(format!("parameter `{name}` is missing{}", did_you_mean(name, given.iter().map(|(key, _)| key))))
    })
}

fn too_large() -> Fault {
    Fault::failed(format!("the result is over the limit of {MAX_RESULT_BYTES} bytes"))
}

/// Splits off the name that `text` starts with, which is empty if it starts with none.
fn split_name(text: &str) -> (&str, &str) {
    let is_part = |c: char| c.is_alphanumeric() || c == '_';
    let end = if text.starts_with(char::is_numeric) { 0 } else { text.find(|c| !is_part(c)).unwrap_or(text.len()) };
    text.split_at(end)
}
