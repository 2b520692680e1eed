//! What no real server can be made to do at the right moment, with one in memory.

use std::cell::RefCell;
use std::collections::BTreeMap;

use message_transform::FilePlace;

use super::*;
use crate::{Connectors, Environment, Kind, Open, Outcome, Source};

thread_local! {
    static FILES: RefCell<BTreeMap<String, Vec<u8>>> = const { RefCell::new(BTreeMap::new()) };
}

/// A file whose name starts with `cut` is read short, and one with `grows` gains a byte while it is read.
struct Memory;

fn stamp(content: &[u8]) -> Stamp {
    Stamp { size: content.len() as u64, version: String::new() }
}

impl FileStore for Memory {
    fn url(&self) -> String {
        "memory:".to_owned()
    }

    fn list(&mut self, folder: &str) -> Result<Vec<(String, Entry)>> {
        let entry = |(path, content): (&String, &Vec<u8>)| {
            Some((path.strip_prefix(folder)?[1..].to_owned(), Entry::File(stamp(content), DateTime::default())))
        };
        // Twice, as where a listing changes between its pages.
        Ok(FILES.with_borrow(|files| files.iter().chain(files).filter_map(entry).collect()))
    }

    fn stat(&mut self, path: &str) -> Result<Stamp> {
        FILES.with_borrow(|files| files.get(path).map(|content| stamp(content)).ok_or(Error::NotFound))
    }

    fn read(&mut self, path: &str, _: &Stamp) -> Result<Vec<u8>> {
        let mut content = FILES.with_borrow(|files| files[path].clone());
        if path.contains("cut") {
            content.pop();
        } else if path.contains("grows") {
            put(path, &[&content[..], b"+"].concat());
        }
        Ok(content)
    }

    fn create(&mut self, path: &str, content: &[u8]) -> Result<()> {
        put(path, content);
        Ok(())
    }

    fn rename(&mut self, from: &str, to: &str, _: &Stamp) -> Result<()> {
        let content = FILES.with_borrow_mut(|files| files.remove(from)).ok_or(Error::NotFound)?;
        self.create(to, &content)
    }

    fn delete(&mut self, path: &str, _: &Stamp) -> Result<()> {
        FILES.with_borrow_mut(|files| files.remove(path)).map(drop).ok_or(Error::NotFound)
    }

    fn make_folder(&mut self, _: &str) -> Result<()> {
        Ok(())
    }
}

fn put(path: &str, content: &[u8]) {
    FILES.with_borrow_mut(|files| files.insert(path.to_owned(), content.to_vec()));
}

fn paths() -> Vec<String> {
    FILES.with_borrow(|files| files.keys().cloned().collect())
}

fn watching(paths: &[&str]) -> Box<dyn Source> {
    paths.iter().for_each(|path| put(path, b"order"));
    let kind = Kind {
        name: "memory",
        summary: "",
        options: &[SOURCE_OPTIONS],
        open: Open::Source(|options| source(Memory, options)),
    };
    let table = toml::toml! { kind = "memory"  queue = "q"  input = "in"  done = "done"  settle = "0s" };
    let environment = Environment::new("", 100);
    Connectors::open(&[kind], vec![table], Vec::new(), &environment).unwrap().sources.remove(0).source
}

/// Stores all that several polls offer, and gives the names.
fn take(source: &mut dyn Source, place: &FilePlace, before_settling: impl Fn()) -> Vec<String> {
    let poll = |_| {
        let names: Vec<String> = source.poll(10).unwrap().into_iter().map(|item| item.name).collect();
        names.iter().for_each(|_| before_settling());
        source.settle(&vec![Outcome::Stored { submission: None, place: place.clone() }; names.len()]).unwrap();
        names
    };
    (0..8).flat_map(poll).collect()
}

#[test]
fn a_file_that_is_cut_short_or_changes_while_it_is_read_is_not_offered() {
    let mut source = watching(&["in/cut", "in/grows", "in/whole"]);
    assert_eq!(take(&mut *source, &FilePlace::default(), || {}), ["whole"]);
    assert_eq!(paths(), ["done/whole", "in/cut", "in/grows"]);
    assert!(source.problem().unwrap().starts_with("cut stays where it is"));
}

#[test]
fn a_file_that_changes_after_it_was_read_is_taken_again() {
    let mut source = watching(&["in/a"]);
    assert_eq!(take(&mut *source, &FilePlace::default(), || put("in/a", b"order and more")), ["a", "a"]);
    assert_eq!(paths(), ["done/a"]);
}

#[test]
fn no_name_from_the_server_or_a_class_leaves_its_folder() {
    let mut source = watching(&["in/a/../../b", "in/a\\b", "in/a\r\nDELE b", "in/c"]);
    let mut place = FilePlace::default();
    (place.path, place.name) = (Some("/../2025".to_owned()), Some("../d".to_owned()));
    assert_eq!(take(&mut *source, &place, || {}), ["c"]);
    assert_eq!(paths()[0], "done/_./2025/_._d");
    assert!(source.problem().unwrap().contains("has a slash or a control character"));
}

#[test]
fn a_file_that_grows_after_its_move_is_reported_and_taken_whole() {
    let mut source = watching(&["in/a"]);
    while source.poll(1).unwrap().is_empty() {}
    source.settle(&[Outcome::Stored { submission: None, place: FilePlace::default() }]).unwrap();
    put("done/a", b"order and more");
    assert_eq!(take(&mut *source, &FilePlace::default(), || {}), ["a"]);
    assert!(source.problem().unwrap().starts_with("only the first 5 bytes of in/a were taken"));
}
