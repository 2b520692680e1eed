//! One large message, built from chunks that several threads fill.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::{Engine, Error, NewMessage, Result};

/// How much of a [`ChunkedMessage`] is on disk.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Publication {
    /// How many chunks.
    pub chunks: u64,
    /// How many elements they held.
    pub elements: u64,
    /// How many messages the Enqueue rules made of them.
    pub messages: u64,
    /// How many of the chunks an earlier try had published already. They made no messages this time.
    pub duplicates: u64,
}

/// What a [`ChunkedMessage`] tells its listener: `Started`, and then exactly one of the others.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum ChunkEvent<'a> {
    /// Chunks can be made.
    Started,
    /// The first error, with what was published before it. Nothing more will be.
    Error(&'a Error, &'a Publication),
    /// Every chunk is on disk.
    Published(&'a Publication),
}

/// The settings of a [`ChunkedMessage`] that has not started.
#[must_use]
pub struct ChunkedBuilder {
    engine: Engine,
    pattern: NewMessage,
    accumulates: bool,
    start: Vec<u8>,
    separator: Vec<u8>,
    end: Vec<u8>,
    listener: Box<dyn Fn(ChunkEvent) + Send + Sync>,
}

impl Engine {
    /// Starts on a message that has the envelope of `pattern`, whose payload must be empty.
    ///
    /// ```
    /// # use message_transform::{Engine, NewMessage};
    /// # fn main() -> message_transform::Result<()> {
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let engine = Engine::builder(folder.path().join("orders.db")).open()?;
    /// let message = engine.chunked(NewMessage::new("inbox/Prices", "")).frame("[", ",", "]").start()?;
    /// std::thread::scope(|scope| {
    ///     for page in 0..3 {
    ///         let mut chunk = message.new_chunk();
    ///         scope.spawn(move || {
    ///             chunk.push(page.to_string());
    ///             chunk.append()
    ///         });
    ///     }
    /// });
    /// assert_eq!(message.publish()?.elements, 3);
    /// assert_eq!(engine.dequeue("inbox/Prices")?.unwrap().messages()[0].payload(), b"[0,1,2]");
    /// # Ok(())
    /// # }
    /// ```
    pub fn chunked(&self, pattern: NewMessage) -> ChunkedBuilder {
        let [start, separator, end] = Default::default();
        let listener = Box::new(|_: ChunkEvent| ());
        ChunkedBuilder { engine: self.clone(), pattern, accumulates: true, start, separator, end, listener }
    }
}

impl ChunkedBuilder {
    /// Sets what goes before the first element of a payload, between elements, and after the last. The default is nothing.
    pub fn frame(self, start: impl Into<Vec<u8>>, separator: impl Into<Vec<u8>>, end: impl Into<Vec<u8>>) -> Self {
        Self { start: start.into(), separator: separator.into(), end: end.into(), ..self }
    }

    /// Publishes each chunk as a submission of its own, as soon as it and all made before it are appended.
    /// Without this, [`ChunkedMessage::publish`] publishes them as one, or none of them.
    pub fn non_accumulating(self) -> Self {
        Self { accumulates: false, ..self }
    }

    /// Has `listener` told of each [`ChunkEvent`], on the thread that causes it.
    pub fn notify(self, listener: impl Fn(ChunkEvent) + Send + Sync + 'static) -> Self {
        Self { listener: Box::new(listener), ..self }
    }

    /// Checks the envelope, and starts the message.
    pub fn start(self) -> Result<ChunkedMessage> {
        if !self.pattern.clone().seal(self.engine.limits())?.1.is_empty() {
            return Err(Error::Invalid(
                "the pattern of a chunked message has a payload; push it to a chunk".to_owned(),
            ));
        }
        (self.listener)(ChunkEvent::Started);
        Ok(ChunkedMessage(Arc::new(Shared { settings: self, made: AtomicU64::new(0), progress: Mutex::default() })))
    }

    fn join(&self, whole: &mut Content, bytes: &[u8], elements: u64) {
        if whole.elements > 0 && elements > 0 {
            whole.bytes.extend_from_slice(&self.separator);
        }
        whole.bytes.extend_from_slice(bytes);
        whole.elements += elements;
    }
}

#[derive(Default)]
struct Content {
    bytes: Vec<u8>,
    elements: u64,
}

#[derive(Default)]
struct Progress {
    /// The chunks that were appended before an earlier one, by number.
    early: BTreeMap<u64, Content>,
    /// The number of the first chunk that is not appended.
    next: u64,
    /// The chunks before that one which are not yet published.
    gathered: Content,
    appended_bytes: usize,
    published: Publication,
    outcome: Option<Result<()>>,
}

struct Shared {
    settings: ChunkedBuilder,
    made: AtomicU64,
    progress: Mutex<Progress>,
}

impl Shared {
    /// Does `work` unless the message has failed. The listener is told outside the lock, so that it may call back.
    fn advance<T>(&self, work: impl FnOnce(&mut Progress) -> Result<T>) -> Result<T> {
        let mut progress = self.progress.lock();
        progress.outcome.clone().transpose()?;
        work(&mut progress).inspect_err(|error| {
            let published = std::mem::take(&mut progress.published);
            *progress = Progress { outcome: Some(Err(error.clone())), ..Progress::default() };
            drop(progress);
            (self.settings.listener)(ChunkEvent::Error(error, &published));
        })
    }

    fn fail(&self, reason: fmt::Arguments) {
        let error = || Error::Invalid(format!("the chunked message failed: {reason}"));
        let _ = self.advance(|progress| progress.outcome.clone().unwrap_or_else(|| Err(error())));
    }

    fn append(&self, progress: &mut Progress, number: u64, content: Content) -> Result<()> {
        let (settings, limit) = (&self.settings, self.settings.engine.limits().max_payload);
        progress.appended_bytes += content.bytes.len();
        if settings.accumulates && progress.appended_bytes > limit {
            return Err(Error::TooLarge(limit));
        }
        progress.early.insert(number, content);
        while let Some(content) = progress.early.remove(&progress.next) {
            settings.join(&mut progress.gathered, &content.bytes, content.elements);
            progress.next += 1;
            if !settings.accumulates && content.elements > 0 {
                self.enqueue(progress)?;
            }
        }
        Ok(())
    }

    /// Publishes what is gathered.
    fn enqueue(&self, progress: &mut Progress) -> Result<()> {
        let ChunkedBuilder { engine, pattern, accumulates, start, end, .. } = &self.settings;
        let Content { mut bytes, elements } = std::mem::take(&mut progress.gathered);
        bytes.splice(..0, start.iter().copied());
        bytes.extend_from_slice(end);
        // With the hash, a second try that cuts its chunks elsewhere is not taken for a duplicate and lost.
        let chunk_id = |id| format!("{id}/{}/{}", progress.next, hex::encode(&Sha256::digest(&bytes)[..8]));
        let id = pattern.envelope.id.as_ref().filter(|_| !accumulates).map(chunk_id);
        match engine.enqueue(id.into_iter().fold(pattern.clone(), NewMessage::id).payload(bytes)) {
            Ok(enqueued) => progress.published.messages += enqueued.messages.len() as u64,
            Err(Error::Duplicate { .. }) if !accumulates => progress.published.duplicates += 1,
            Err(error) => return Err(error),
        }
        progress.published.elements += elements;
        progress.published.chunks = progress.next;
        Ok(())
    }
}

/// A message that is being built from chunks, which keep the order that they were made in. See [`Engine::chunked`].
///
/// The first error fails it, and every later call gives that error. So does dropping it or a chunk unfinished.
#[must_use = "a chunked message that is not published fails"]
pub struct ChunkedMessage(Arc<Shared>);

impl ChunkedMessage {
    /// An empty chunk, to fill on any thread.
    pub fn new_chunk(&self) -> Chunk {
        let number = self.0.made.fetch_add(1, Ordering::Relaxed);
        Chunk { message: self.0.clone(), number, content: Content::default(), is_appended: false }
    }

    /// Reports an error in preparing the content. Nothing more is published.
    pub fn fail(&self, reason: impl fmt::Display) {
        self.0.fail(format_args!("{reason}"));
    }

    /// Ends the message, and succeeds only if every chunk is on disk. It does not wait for chunks to be appended.
    pub fn publish(self) -> Result<Publication> {
        let published = self.0.advance(|progress| {
            if progress.next < self.0.made.load(Ordering::Relaxed) {
                let number = progress.next + 1;
                return Err(Error::Invalid(format!("the chunked message failed: chunk {number} is not appended")));
            }
            if self.0.settings.accumulates {
                self.0.enqueue(progress)?;
            }
            progress.outcome = Some(Ok(()));
            Ok(Publication { chunks: progress.next, ..progress.published.clone() })
        })?;
        (self.0.settings.listener)(ChunkEvent::Published(&published));
        Ok(published)
    }
}

impl Drop for ChunkedMessage {
    fn drop(&mut self) {
        self.0.fail(format_args!("it was dropped before it was published"));
    }
}

/// A run of elements within a [`ChunkedMessage`].
#[must_use = "a chunk that is not appended fails its message"]
pub struct Chunk {
    message: Arc<Shared>,
    number: u64,
    content: Content,
    is_appended: bool,
}

impl Chunk {
    /// Adds an element, such as a line or the JSON of a record.
    pub fn push(&mut self, element: impl AsRef<[u8]>) {
        self.message.settings.join(&mut self.content, element.as_ref(), 1);
    }

    /// Appends it to its message. It never waits for an earlier chunk, so only [`ChunkedMessage::publish`] can say
    /// that it is on disk.
    pub fn append(mut self) -> Result<()> {
        let content = std::mem::take(&mut self.content);
        self.message.advance(|progress| self.message.append(progress, self.number, content))?;
        self.is_appended = true;
        Ok(())
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        if !self.is_appended {
            self.message.fail(format_args!("chunk {} was dropped before it was appended", self.number + 1));
        }
    }
}
