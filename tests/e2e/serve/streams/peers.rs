//! The other ends of the connectors.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use message_transform_tests::{Daemon, PostgresDatabase, Site, free_port};
use serde_json::{Value, json};
use serial2::SerialPort;

use crate::cli::eventually;

/// One queue of moto's SQS.
pub struct Moto {
    daemon: Daemon,
    pub url: String,
}

impl Moto {
    pub fn start(site: &Site, name: &str) -> Self {
        let daemon = Daemon::python(site, "sqs.py", &[]);
        let moto = Self { url: format!("http://127.0.0.1:{}/123456789012/{name}", daemon.port), daemon };
        let attributes = if name.ends_with(".fifo") { json!({"FifoQueue": "true"}) } else { json!({}) };
        moto.call("CreateQueue", json!({"QueueName": name, "Attributes": attributes}));
        moto
    }

    pub fn options(&self, more: &str) -> String {
        format!(
            "url = '{}'\nregion = 'us-east-1'\naccess_key = 'made-up'\nsecret_key = 'also-made-up'\n{more}",
            self.url
        )
    }

    fn call(&self, action: &str, mut arguments: Value) -> Value {
        arguments["QueueUrl"] = json!(self.url);
        let target = format!("AmazonSQS.{action}");
        self.daemon.post("", &[("x-amz-target", &target), ("content-type", "application/x-amz-json-1.0")], &arguments)
    }

    pub fn send(&self, message: Value) {
        self.call("SendMessage", message);
    }

    /// Hidden or not.
    pub fn count(&self) -> usize {
        let answer = self.call("GetQueueAttributes", json!({"AttributeNames": ["All"]}));
        let count = |name: &str| answer["Attributes"][name].as_str().unwrap().parse::<usize>().unwrap();
        count("ApproximateNumberOfMessages") + count("ApproximateNumberOfMessagesNotVisible")
    }

    pub fn take_all(&self) -> Vec<Value> {
        let (mut all, arguments) = (
            Vec::new(),
            json!({"MaxNumberOfMessages": 10, "AttributeNames": ["All"], "MessageAttributeNames": ["All"]}),
        );
        while let Some(some) =
            self.call("ReceiveMessage", arguments.clone())["Messages"].as_array().filter(|it| !it.is_empty())
        {
            some.iter().for_each(|it| drop(self.call("DeleteMessage", json!({"ReceiptHandle": it["ReceiptHandle"]}))));
            all.extend(some.iter().cloned());
        }
        all
    }
}

pub fn websocket_options(server: &Daemon, path: &str, more: &str) -> String {
    format!("url = 'ws://127.0.0.1:{}/{path}'\nheaders = {{ x-key = 'made-up' }}\n{more}", server.port)
}

/// A TCP server that takes lines, and may reply to each.
pub struct Lines {
    pub port: u16,
    reply: fn(&str) -> Option<&'static str>,
    received: Arc<Mutex<Vec<String>>>,
    /// Absent while it is closed.
    sockets: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Lines {
    pub fn start(reply: fn(&str) -> Option<&'static str>) -> Self {
        let lines = Self { port: free_port(), reply, received: Arc::default(), sockets: Arc::default() };
        lines.listen();
        lines
    }

    pub fn listen(&self) {
        let listener = TcpListener::bind(("127.0.0.1", self.port)).unwrap();
        let (reply, received, sockets) = (self.reply, self.received.clone(), self.sockets.clone());
        *sockets.lock().unwrap() = Some(Vec::new());
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let Some(open) = &mut *sockets.lock().unwrap() else { return };
                open.push(socket.try_clone().unwrap());
                let received = received.clone();
                std::thread::spawn(move || {
                    for line in BufReader::new(&socket).lines().map_while(Result::ok) {
                        received.lock().unwrap().push(line.clone());
                        _ = reply(&line).map(|text| (&socket).write_all(text.as_bytes()));
                    }
                });
            }
        });
    }

    pub fn close(&self) {
        let sockets = self.sockets.lock().unwrap().take();
        sockets.iter().flatten().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
        eventually("it listens no more", || TcpStream::connect(("127.0.0.1", self.port)).is_err());
    }

    pub fn received(&self) -> Vec<String> {
        std::thread::sleep(Duration::from_millis(100));
        self.received.lock().unwrap().clone()
    }
}

/// Sends each message in turn, again and again until it is answered.
pub struct Resender {
    queue: mpsc::Sender<String>,
    unanswered: Arc<AtomicUsize>,
}

impl Resender {
    pub fn start(mut send: impl FnMut(&str) -> bool + Send + 'static) -> Self {
        let ((queue, messages), unanswered) = (mpsc::channel::<String>(), Arc::<AtomicUsize>::default());
        let count = Arc::downgrade(&unanswered);
        std::thread::spawn(move || {
            for message in messages {
                while count.strong_count() > 0 && !send(&message) {
                    std::thread::sleep(Duration::from_millis(20));
                }
                count.upgrade().map(|count| count.fetch_sub(1, Ordering::SeqCst));
            }
        });
        Self { queue, unanswered }
    }

    pub fn add(&self, messages: Vec<String>) {
        self.unanswered.fetch_add(messages.len(), Ordering::SeqCst);
        messages.into_iter().for_each(|message| self.queue.send(message).unwrap());
    }

    pub fn await_all(&self) {
        eventually("all are answered", || self.unanswered.load(Ordering::SeqCst) == 0);
    }
}

/// A pseudo-terminal, whose device is linked as `tty` until this is dropped.
pub struct Terminal {
    master: SerialPort,
    device: SerialPort,
    link: PathBuf,
}

impl Terminal {
    pub fn plug_in(site: &Site) -> Self {
        Self::plug_in_sending(site, b"")
    }

    pub fn plug_in_sending(site: &Site, bytes: &[u8]) -> Self {
        let (mut master, device) = SerialPort::pair().unwrap();
        let mut settings = device.get_configuration().unwrap();
        settings.set_raw();
        device.set_configuration(&settings).unwrap();
        master.set_read_timeout(Duration::from_millis(20)).unwrap();
        master.write_all(bytes).unwrap();
        let path = std::fs::read_link(format!("/proc/self/fd/{}", device.as_raw_fd())).unwrap();
        std::os::unix::fs::symlink(path, site.path("tty")).unwrap();
        Self { master, device, link: site.path("tty") }
    }

    /// Waits until a source has set the port up, and has found the line quiet.
    pub fn await_source(&self) {
        eventually("it is opened", || {
            self.device.get_configuration().unwrap().as_termios().c_iflag & libc::PARMRK != 0
        });
        std::thread::sleep(Duration::from_secs(1));
    }

    pub fn write(&self, bytes: &[u8]) {
        self.master.write_all(bytes).unwrap();
    }

    pub fn read_until(&self, end: u8, time: Duration) -> Option<Vec<u8>> {
        let (mut bytes, mut byte, started) = (Vec::new(), [0], Instant::now());
        while started.elapsed() < time {
            match self.master.read(&mut byte) {
                Ok(1) if byte == [end] => return Some(bytes),
                Ok(1) => bytes.extend(byte),
                _ => {}
            }
        }
        None
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.link);
    }
}

/// The database of the service `erp`.
pub trait Database {
    fn make(site: &Site) -> Self;
    /// Gives the first value of each row.
    fn run(&self, statement: &str) -> Vec<String>;
    fn target(&self) -> String;

    fn service(&self, functions: &str) -> String {
        format!("[[services]]\nname = 'erp'\n{}\n[services.functions]\n{functions}\n", self.target())
    }
}

pub struct Sqlite(rusqlite::Connection);

impl Database for Sqlite {
    fn make(site: &Site) -> Self {
        Self(rusqlite::Connection::open(site.path("erp.db")).unwrap())
    }

    fn run(&self, statement: &str) -> Vec<String> {
        let text = |row: &rusqlite::Row| row.get(0).or_else(|_| row.get::<_, i64>(0).map(|number| number.to_string()));
        self.0.prepare(statement).unwrap().query_map([], text).unwrap().map(Result::unwrap).collect()
    }

    fn target(&self) -> String {
        "sqlite = 'erp.db'".to_owned()
    }
}

impl Database for PostgresDatabase {
    fn make(_: &Site) -> Self {
        Self::create()
    }

    fn run(&self, statement: &str) -> Vec<String> {
        self.sql(statement)
    }

    fn target(&self) -> String {
        format!("postgres = '{}'", self.url())
    }
}
