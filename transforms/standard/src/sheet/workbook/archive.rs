//! Opens a workbook's ZIP archive, and limits what it may expand to.

use std::error::Error;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom};
use std::sync::Arc;

use calamine::{Reader, Xlsx};
use memchr::memmem;

use super::number_format::NumberFormat;

/// The most that a workbook may unpack to, and the most that its cells or its styles may take in memory.
pub(crate) const MAX_BYTES: usize = 128 << 20;
/// A style's place in memory, beyond its texts.
const STYLE_COST: usize = 400;
/// How often the file may be read over. A sheet takes up to three passes.
const MAX_PASSES: usize = 8;

pub(super) type Outcome<T> = Result<T, Box<dyn Error>>;

pub(super) struct Archive<'a> {
    pub xlsx: Xlsx<Metered<'a>>,
    /// The workbook asks to be calculated when it is opened, as those do whose writer cannot calculate.
    pub needs_calculation: bool,
    /// For each style, once a sheet has been read. All sheets share them.
    pub formats: Option<Arc<[NumberFormat]>>,
}

/// What is left of [`MAX_BYTES`].
pub(super) struct Room(usize);

impl Default for Room {
    fn default() -> Self {
        Self(MAX_BYTES)
    }
}

impl Room {
    pub fn take(&mut self, count: usize, size: usize) -> Outcome<()> {
        let left = count.checked_mul(size).and_then(|bytes| self.0.checked_sub(bytes));
        self.0 = left.ok_or_else(|| format!("it unpacks to more than the limit of {} MiB", MAX_BYTES >> 20))?;
        Ok(())
    }
}

pub(super) fn open(bytes: &[u8]) -> Outcome<Archive<'_>> {
    let mut zip = zip::ZipArchive::new(Cursor::new(bytes))?;
    let mut room = Room::default();
    let mut needs_calculation = false;
    for at in 0..zip.len() {
        let part = zip.by_index(at)?;
        let name = part.name_raw().to_ascii_lowercase();
        // Real bytes are counted, since the sizes that an archive declares may be false.
        let mut part = part.take(room.0 as u64 + 1);
        let is_styles = name.ends_with(b"styles.xml");
        if !is_styles && !name.ends_with(b"workbook.xml") {
            let allowed = part.limit();
            if name.ends_with(b".xml") {
                check_string_indexes(BufReader::new(&mut part))?;
            }
            io::copy(&mut part, &mut io::sink())?;
            room.take((allowed - part.limit()) as usize, 1)?;
            continue;
        }
        let mut xml = Vec::new();
        room.take(part.read_to_end(&mut xml)?, 1)?;
        if is_styles {
            check_styles(&xml)?;
        } else {
            let has = |text: &str| memmem::find(&xml, text.as_bytes()).is_some();
            needs_calculation |= has(r#"fullCalcOnLoad="1""#) || has(r#"fullCalcOnLoad="true""#);
        }
    }
    let source = Metered { cursor: Cursor::new(bytes), left: bytes.len() * MAX_PASSES + (1 << 20) };
    Ok(Archive { xlsx: Xlsx::new(source)?, needs_calculation, formats: None })
}

/// What follows a `<`, up to the end of the name and without a prefix.
fn local_name(tag: &[u8]) -> &[u8] {
    let name = tag.split(|byte| b" \t\r\n/>".contains(byte)).next().unwrap_or_default();
    name.rsplit(|byte| *byte == b':').next().unwrap_or_default()
}

/// calamine gives the first shared string for an index that is no number.
fn check_string_indexes(mut xml: impl BufRead) -> Outcome<()> {
    let mut tag = Vec::new();
    let mut is_shared = false;
    while xml.read_until(b'<', &mut tag)? > 0 {
        match local_name(&tag) {
            b"c" => is_shared = tag.windows(5).any(|it| matches!(it, b"t=\"s\"" | b"t='s'")),
            b"v" if is_shared && tag.ends_with(b"<") => {
                let text = tag[..tag.len() - 1].splitn(2, |byte| *byte == b'>').nth(1).unwrap_or_default();
                let index = str::from_utf8(text.trim_ascii()).ok().filter(|index| !index.starts_with('+'));
                let is_empty = text.is_empty() || memmem::find(&tag, b"/>").is_some();
                if !is_empty && index.is_none_or(|index| index.parse::<u32>().is_err()) {
                    return Err("a cell's index into the shared strings is no number".into());
                }
            }
            _ => {}
        }
        tag.clear();
    }
    Ok(())
}

/// A style may be five bytes of XML, yet in memory it has a copy of its font and of its number format.
fn check_styles(xml: &[u8]) -> Outcome<()> {
    let mut styles = 0;
    let mut longest = 0;
    for tag in xml.split(|byte| *byte == b'<') {
        match local_name(tag) {
            b"xf" | b"font" | b"fill" | b"border" => styles += 1,
            b"numFmt" | b"name" => longest = longest.max(tag.len()),
            _ => {}
        }
    }
    Room::default().take(styles, STYLE_COST + longest)
}

/// Ends the reading of a workbook whose many sheets all name the same large part.
pub(super) struct Metered<'a> {
    cursor: Cursor<&'a [u8]>,
    left: usize,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.cursor.read(buffer)?;
        self.left = self.left.checked_sub(count).ok_or_else(|| io::Error::other("its sheets share their cells"))?;
        Ok(count)
    }
}

impl Seek for Metered<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.cursor.seek(to)
    }
}
