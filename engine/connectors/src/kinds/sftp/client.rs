//! Operations on files, with several requests in flight, since a round trip for each 32 KB would be slow.

use std::collections::HashMap;
use std::ops::Range;

use super::packet::{self, Reply, Request, malformed};
use super::ssh::{Channel, Server};
use crate::files::remote::session::Session;
use crate::files::remote::{self, Entry, Error, Result, Stamp};

/// Every server must take this much in one request.
const CHUNK_BYTES: usize = 32 << 10;
const MOST_IN_FLIGHT: usize = 32;
const FSYNC: &str = "fsync@openssh.com";

pub struct Client {
    channel: Channel,
    last_id: u32,
    can_sync: bool,
}

impl Session for Client {
    type Server = Server;

    fn open(server: &mut Server) -> Result<Self> {
        let mut channel = server.connect()?;
        // The version stands where other packets have their id.
        channel.send(&Request::new(packet::INIT).with_id(3))?;
        let mut version = Reply::new(channel.receive()?)?.of_kind(packet::VERSION)?;
        let mut can_sync = false;
        while !version.is_at_end() {
            can_sync |= version.text()? == FSYNC.as_bytes();
        }
        Ok(Self { channel, last_id: 0, can_sync })
    }

    fn is_alive(&mut self) -> bool {
        self.ask(Request::new(packet::REALPATH).text(".")).is_ok()
    }
}

fn chunks(size: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    (0..size).step_by(CHUNK_BYTES).map(move |start| start..size.min(start + CHUNK_BYTES))
}

impl Client {
    fn send(&mut self, request: Request) -> Result<u32> {
        self.last_id = self.last_id.wrapping_add(1);
        self.channel.send(&request.with_id(self.last_id)).map(|()| self.last_id)
    }

    fn ask(&mut self, request: Request) -> Result<Reply> {
        let id = self.send(request)?;
        Some(Reply::new(self.channel.receive()?)?).filter(|reply| reply.id == id).ok_or_else(malformed)
    }

    /// A request whose answer is only a status.
    pub fn order(&mut self, request: Request) -> Result<()> {
        self.ask(request)?.check_success()
    }

    /// Closes the handle also after a refusal, since a server has only so many.
    fn with_handle<T>(&mut self, open: Request, work: impl FnOnce(&mut Self, &[u8]) -> Result<T>) -> Result<T> {
        let handle = self.ask(open)?.of_kind(packet::HANDLE)?.text()?.to_vec();
        match work(self, &handle) {
            Err(error @ Error::Down(_)) => Err(error),
            result => self.order(Request::new(packet::CLOSE).text(handle)).and(result),
        }
    }

    /// Makes a request for each chunk. `take` gives what is still missing of a chunk. Answers come in any order.
    fn pipeline(
        &mut self,
        size: usize,
        request: impl Fn(Range<usize>) -> Request,
        mut take: impl FnMut(Range<usize>, Reply) -> Result<Option<Range<usize>>>,
    ) -> Result<()> {
        let mut to_ask: Vec<_> = chunks(size).rev().collect();
        let mut in_flight = HashMap::new();
        let mut result = Ok(());
        loop {
            while result.is_ok()
                && in_flight.len() < MOST_IN_FLIGHT
                && let Some(chunk) = to_ask.pop()
            {
                in_flight.insert(self.send(request(chunk.clone()))?, chunk);
            }
            if in_flight.is_empty() {
                return result;
            }
            let reply = Reply::new(self.channel.receive()?)?;
            match take(in_flight.remove(&reply.id).ok_or_else(malformed)?, reply) {
                Ok(missing) => to_ask.extend(missing),
                Err(error @ Error::Down(_)) => return Err(error),
                Err(error) => result = result.and(Err(error)),
            }
        }
    }

    pub fn list(&mut self, folder: &str) -> Result<Vec<(String, Entry)>> {
        self.with_handle(Request::new(packet::OPENDIR).text(folder), |client, handle| {
            let (mut entries, mut count) = (Vec::new(), 0);
            while let Some(mut page) =
                client.ask(Request::new(packet::READDIR).text(handle))?.or_status(packet::NAME)?
            {
                let names = page.number()?;
                count += names.max(1) as usize;
                remote::check_count(count)?;
                for _ in 0..names {
                    let name = String::from_utf8_lossy(page.text()?).into_owned();
                    let long_name = page.text()?.first().copied();
                    entries.extend(page.attributes(long_name)?.1.map(|entry| (name, entry)));
                }
            }
            Ok(entries)
        })
    }

    pub fn stat(&mut self, path: &str) -> Result<Stamp> {
        Ok(self.ask(Request::new(packet::LSTAT).text(path))?.of_kind(packet::ATTRS)?.attributes(None)?.0)
    }

    pub fn read(&mut self, path: &str, size: usize) -> Result<Vec<u8>> {
        let open = Request::new(packet::OPEN).text(path).number(packet::FOR_READING).number(packet::NO_ATTRIBUTES);
        self.with_handle(open, |client, handle| {
            let mut content = vec![0; size];
            let request = |chunk: Range<usize>| {
                Request::new(packet::READ).text(handle).offset(chunk.start).number(chunk.len() as u32)
            };
            client.pipeline(size, request, |chunk, reply| {
                // The file has become shorter, and so is another than was listed.
                let mut reply = reply.or_status(packet::DATA)?.ok_or(Error::NotFound)?;
                let data =
                    Some(reply.text()?).filter(|data| (1..=chunk.len()).contains(&data.len())).ok_or_else(malformed)?;
                let end = chunk.start + data.len();
                content[chunk.start..end].copy_from_slice(data);
                Ok((end < chunk.end).then_some(end..chunk.end))
            })?;
            Ok(content)
        })
    }

    pub fn create(&mut self, path: &str, content: &[u8]) -> Result<()> {
        let open = Request::new(packet::OPEN).text(path).number(packet::FOR_CREATING).number(packet::NO_ATTRIBUTES);
        self.with_handle(open, |client, handle| {
            let request = |chunk: Range<usize>| {
                Request::new(packet::WRITE).text(handle).offset(chunk.start).text(&content[chunk])
            };
            client.pipeline(content.len(), request, |_, reply| reply.check_success().map(|()| None))?;
            // A server may offer it and then deny it, and the file is whole all the same.
            if client.can_sync {
                client.ask(Request::new(packet::EXTENDED).text(FSYNC).text(handle))?;
            }
            Ok(())
        })
    }
}
