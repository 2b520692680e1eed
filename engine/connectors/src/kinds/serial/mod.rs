//! Framed messages over a serial line.

mod port;

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use message_transform::NewMessage;
use parking_lot::Mutex;
use port::Port;
use rustix::fs::{FlockOperation, flock};
use serde::Deserialize;
use serial2::{CharSize, FlowControl, Parity, SerialPort, StopBits};

use crate::stream::framed::{self, Frames, Protocol, Silence};
use crate::stream::framing::{self, Framing};
use crate::stream::reader::{Channel, Reader, Reading};
use crate::stream::sender::{self, Reply, Target};
use crate::stream::{self, TICK, is_quiet};
use crate::{Kind, Open, OptionInfo, Options, options, origin};

const OPTIONS: &[OptionInfo] = &[
    OptionInfo::required("port", "The device. A name under `/dev/serial/by-id` outlasts unplugging."),
    OptionInfo::optional("baud_rate", "9600", "Bits a second."),
    OptionInfo::optional("data_bits", "8", "From 5 to 8."),
    OptionInfo::optional("stop_bits", "1", "Or 2."),
    OptionInfo::optional("parity", "`none`", "Or `odd` or `even`."),
    OptionInfo::optional("flow_control", "`none`", "Or `software` (XON and XOFF) or `hardware` (RTS and CTS)."),
    OptionInfo::optional(
        "gap",
        "`500ms`",
        "A silence longer than any within a frame. It ends one of the framing `connection`.",
    ),
];

pub(super) const SOURCE: Kind = Kind {
    name: "serial",
    summary: "Reads messages from a [serial line](streams.md#serial-lines).",
    options: &[OPTIONS, framing::OPTIONS, framed::SOURCE_OPTIONS, stream::MAX_FRAME],
    open: Open::Source(|options| {
        let line = Line::read(options, Protocol::read_for_source(options)?)?;
        options.exclusive = Some(format!("the port {}", line.path.display()));
        Ok(Reader::source(line))
    }),
};

pub(super) const DESTINATION: Kind = Kind {
    name: "serial",
    summary: "Writes each message to a [serial line](streams.md#serial-lines).",
    options: &[OPTIONS, framing::OPTIONS, sender::OPTIONS],
    open: Open::Destination {
        open: |options| sender::destination(Line::read(options, Protocol::read(options)?)?, options),
        batch: 64,
    },
};

const XON_AND_XOFF: [u8; 2] = [0x11, 0x13];

#[derive(Deserialize)]
struct Settings {
    port: PathBuf,
    baud_rate: Option<u32>,
    data_bits: Option<u8>,
    stop_bits: Option<u8>,
    parity: Option<String>,
    flow_control: Option<String>,
    #[serde(default, deserialize_with = "options::some_duration")]
    gap: Option<Duration>,
}

#[derive(Clone)]
struct Line {
    path: PathBuf,
    baud_rate: u32,
    data_bits: CharSize,
    stop_bits: StopBits,
    parity: Parity,
    flow_control: FlowControl,
    gap: Duration,
    timeout: Duration,
    protocol: Protocol,
    message: NewMessage,
    /// The rest of a frame whose write timed out. It goes first, or the next frame would seem to be that rest.
    unsent: Arc<Mutex<Vec<u8>>>,
}

impl Line {
    fn read(options: &Options, protocol: Protocol) -> Result<Self> {
        let Settings { port, baud_rate, data_bits, stop_bits, parity, flow_control, gap } = options.read()?;
        let (baud_rate, data_bits, stop_bits) =
            (baud_rate.unwrap_or(9600), data_bits.unwrap_or(8), stop_bits.unwrap_or(1));
        let [parity, flow_control] =
            [parity, flow_control].map(|word| word.map_or("none".to_owned(), |word| word.to_lowercase()));
        ensure!(baud_rate > 0, "`baud_rate` must be more than zero");
        Ok(Self {
            path: options.environment.folder.join(&port),
            baud_rate,
            data_bits: data_bits.try_into().map_err(|_| anyhow!("`data_bits` must be from 5 to 8"))?,
            stop_bits: stop_bits.try_into().map_err(|_| anyhow!("`stop_bits` must be 1 or 2"))?,
            parity: Parity::from_str(&parity).map_err(|_| anyhow!("`parity` must be none, odd or even"))?,
            flow_control: match flow_control.as_str() {
                "none" => FlowControl::None,
                "software" => FlowControl::XonXoff,
                "hardware" => FlowControl::RtsCts,
                _ => anyhow::bail!("`flow_control` must be none, software or hardware"),
            },
            gap: gap.unwrap_or(Duration::from_millis(500)),
            timeout: sender::timeout(options)?,
            protocol,
            unsent: Arc::default(),
            message: options.message.clone().source(origin([
                ("Port", port.display().to_string()),
                ("BaudRate", baud_rate.to_string()),
                ("DataBits", data_bits.to_string()),
                ("StopBits", stop_bits.to_string()),
                ("Parity", parity),
                ("FlowControl", flow_control),
            ])),
        })
    }

    fn send(&self, port: &mut Port, frame: &[u8], is_begun: bool) -> io::Result<()> {
        let mut rest = frame;
        while !rest.is_empty() {
            // In pieces, since the time-out is for each write, and the line may be slow.
            match port.write(&rest[..rest.len().min(64)]) {
                Ok(count) => rest = &rest[count..],
                Err(error) => {
                    if is_quiet(&error) && (is_begun || rest.len() < frame.len()) {
                        *self.unsent.lock() = rest.to_vec();
                    }
                    return Err(error);
                }
            }
        }
        if self.protocol.framing == Framing::Connection && !self.awaits_replies() {
            port.flush()?;
            std::thread::sleep(self.gap * 2);
        }
        Ok(())
    }

    fn open_port(&self) -> Result<Port> {
        let configure = |mut settings: serial2::Settings| {
            settings.set_raw();
            settings.set_baud_rate(self.baud_rate)?;
            settings.set_char_size(self.data_bits);
            settings.set_stop_bits(self.stop_bits);
            settings.set_parity(self.parity);
            settings.set_flow_control(self.flow_control);
            port::mark_errors(&mut settings);
            Ok(settings)
        };
        let mut port =
            SerialPort::open(&self.path, configure).with_context(|| format!("cannot open {}", self.path.display()))?;
        port.set_read_timeout(self.gap.min(TICK))?;
        port.set_write_timeout(self.timeout)?;
        Ok(Port { device: port, unread: Default::default() })
    }
}

impl Channel for Line {
    /// The device is one machine's, so nodes on two machines with a device each both work.
    fn lease_name(&self) -> Option<String> {
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Some(format!("serial {machine} {}", std::path::absolute(&self.path).as_ref().unwrap_or(&self.path).display()))
    }

    fn is_answered(&self) -> bool {
        self.protocol.has_replies()
    }

    fn open(&self) -> Result<Reading> {
        let (mut port, line, silence) = (self.open_port()?, self.clone(), Silence::EndsFrame(self.gap));
        let (name, mut frames, mut first) = (self.path.display().to_string(), self.protocol.frames(silence), [0; 4096]);
        // Bytes that come at once may be the second half of a frame. Only MLLP marks where one starts.
        port.device.set_read_timeout(self.gap)?;
        let is_amid_frame = match port.device.read(&mut first) {
            Ok(count) => {
                port.unread.extend(&first[..count]);
                count > 0 && (self.protocol.framing != Framing::Mllp || first[0] != 0x0b)
            }
            Err(error) if is_quiet(&error) => false,
            Err(error) => return Err(error).with_context(|| format!("cannot read {name}")),
        };
        port.device.set_read_timeout(self.gap.min(TICK))?;
        frames.decoder.is_skipping = is_amid_frame;
        Ok(Box::new(move |relay| {
            if is_amid_frame {
                relay.report(format!("{name} was sending when it was opened, so its first frame is not queued"));
            }
            let result = line.protocol.receive(&mut port, frames, silence, (relay, &line.message, &name));
            result.with_context(|| format!("{name} has gone"))
        }))
    }

    fn check(&self) -> Result<()> {
        self.open_port().map(drop)
    }
}

impl Target for Line {
    type Link = (Port, Frames);

    fn connect(&self) -> Result<Self::Link> {
        Ok((self.open_port()?, self.protocol.frames(Silence::EndsFrame(self.gap))))
    }

    fn vet(&self, payload: &[u8]) -> Result<(), String> {
        let (frame, bits) = (self.protocol.framing.encode(payload)?, self.data_bits.as_u8());
        let is_control = |byte: &u8| self.flow_control == FlowControl::XonXoff && XON_AND_XOFF.contains(byte);
        match frame.iter().find(|byte| u16::from(**byte) >> bits > 0 || is_control(byte)) {
            Some(byte) if is_control(byte) => Err(format!("the byte {byte:#04x} would be taken for flow control")),
            Some(byte) => Err(format!("the byte {byte:#04x} does not fit {bits} data bits")),
            None => Ok(()),
        }
    }

    fn awaits_replies(&self) -> bool {
        self.protocol.has_replies()
    }

    /// The lock keeps the frames of several workers and nodes apart. Without replies, the input may be a source's.
    fn prepare(&self, (port, frames): &mut Self::Link) -> io::Result<()> {
        let started = Instant::now();
        while let Err(error) = flock(&port.device, FlockOperation::NonBlockingLockExclusive) {
            if started.elapsed() > self.timeout {
                return Err(io::Error::other(format!("another program has locked {}: {error}", self.path.display())));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        let unsent = std::mem::take(&mut *self.unsent.lock());
        if !unsent.is_empty() {
            self.send(port, &unsent, true)?;
            std::thread::sleep(if self.awaits_replies() { self.timeout } else { Duration::ZERO });
        }
        frames.decoder.end(false);
        port.unread.clear();
        if self.awaits_replies() {
            port.device.discard_input_buffer()
        } else {
            port.device.get_configuration().map(drop)
        }
    }

    fn write(&self, (port, _): &mut Self::Link, payload: &[u8]) -> io::Result<()> {
        self.send(port, &self.protocol.framing.encode(payload).map_err(io::Error::other)?, false)
    }

    fn confirm(&self, (port, _): &mut Self::Link) -> io::Result<()> {
        port.flush()
    }

    fn read_reply(&self, (port, frames): &mut Self::Link, payload: &[u8]) -> io::Result<Option<Reply>> {
        self.protocol.read_reply(frames, port, payload)
    }

    fn rest(&self, (port, _): &mut Self::Link) {
        _ = flock(&port.device, FlockOperation::Unlock);
    }

    /// A line cannot be hung up, so the reply gets as long again to come and be dropped.
    fn abandon(&self, _locked: Self::Link) {
        std::thread::sleep(self.timeout);
    }
}
