//! A port that tells of bytes with a parity or framing error, which by default are dropped or passed on.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};

use serial2::{SerialPort, Settings};

use crate::stream::framed::Garbled;

/// The system sends it twice for itself, and else before a zero and the damaged byte.
const MARK: u8 = 0xff;

pub fn mark_errors(settings: &mut Settings) {
    let flags = &mut settings.as_termios_mut().c_iflag;
    *flags = *flags & !libc::IGNPAR | libc::INPCK | libc::PARMRK;
}

pub struct Port {
    pub device: SerialPort,
    /// What has been read from the device, still with its marks.
    pub unread: VecDeque<u8>,
}

/// Moves sound bytes, up to the first damaged one or a mark that is not yet whole.
fn unmark(unread: &mut VecDeque<u8>, bytes: &mut [u8]) -> Result<usize, Garbled> {
    let mut count = 0;
    while count < bytes.len() {
        let (byte, length) = match *unread.make_contiguous() {
            [MARK, MARK, ..] => (MARK, 2),
            [MARK, _, _, ..] if count == 0 => {
                unread.drain(..3);
                return Err(Garbled);
            }
            [MARK, ..] | [] => break,
            [byte, ..] => (byte, 1),
        };
        unread.drain(..length);
        bytes[count] = byte;
        count += 1;
    }
    Ok(count)
}

impl Read for Port {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        loop {
            match unmark(&mut self.unread, bytes).map_err(|garbled| io::Error::new(ErrorKind::InvalidData, garbled))? {
                0 => match self.device.read(bytes)? {
                    0 => return Ok(0),
                    count => self.unread.extend(&bytes[..count]),
                },
                count => return Ok(count),
            }
        }
    }
}

impl Write for Port {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.device.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.device.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_byte_is_an_error_between_the_sound_ones() {
        let (mut unread, mut bytes) = (VecDeque::from(*b"a\xff\xffb\xff\x007c\xff"), [0; 8]);
        let mut next = || unmark(&mut unread, &mut bytes).ok().map(|count| bytes[..count].to_vec());
        assert_eq!([next(), next(), next(), next()], [Some(b"a\xffb".into()), None, Some(b"c".into()), Some(vec![])]);
    }
}
