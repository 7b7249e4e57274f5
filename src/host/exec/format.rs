//! What the kernel would make of a file, read from its headers alone.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

const PT_LOAD: u64 = 1;
const PT_INTERP: u64 = 3;
const PF_W: u64 = 2;
const MAX_PROGRAM_HEADERS: u64 = 128;

/// ELF's number, Rust's name, and the 32-bit machine that it also runs.
const MACHINES: [(u64, &str, u64); 8] = [
    (3, "x86", 3),
    (21, "powerpc64", 20),
    (22, "s390x", 22),
    (40, "arm", 40),
    (62, "x86_64", 3),
    (183, "aarch64", 40),
    (243, "riscv64", 243),
    (258, "loongarch64", 258),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Machine(u64);

impl Machine {
    pub fn own() -> Option<Self> {
        MACHINES.iter().find(|row| row.1 == std::env::consts::ARCH).map(|row| Self(row.0))
    }

    pub fn name(self) -> &'static str {
        MACHINES.iter().find(|row| row.0 == self.0).map_or("another architecture", |row| row.1)
    }

    pub fn runs(self, other: Self) -> bool {
        self == other || MACHINES.iter().any(|row| (row.0, row.2) == (self.0, other.0))
    }
}

pub enum Format {
    /// `data` is where the first writable segment starts.
    Elf {
        machine: Machine,
        loader: Option<PathBuf>,
        data: Option<u64>,
    },
    Script {
        interpreter: PathBuf,
    },
    Unusable(&'static str),
}

const TRUNCATED: Format = Format::Unusable("the file is cut short");

pub fn format(file: &File) -> io::Result<Format> {
    let mut head = Vec::new();
    file.take(256).read_to_end(&mut head)?;
    match head.as_slice() {
        [] => Ok(Format::Unusable("the file is empty")),
        [b'#', b'!', line @ ..] => {
            let line = line.split(|byte| *byte == b'\n').next().unwrap_or_default();
            Ok(match line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty()) {
                None => Format::Unusable("its #! line names no interpreter"),
                Some([.., b'\r']) => Format::Unusable("its #! line has a Windows line ending"),
                Some(word) => Format::Script { interpreter: OsStr::from_bytes(word).into() },
            })
        }
        [0x7f, b'E', b'L', b'F', ..] if head.len() < 64 => Ok(TRUNCATED),
        [0x7f, b'E', b'L', b'F', ..] => elf(file, &head),
        _ => Ok(Format::Unusable("it is neither a Linux program nor a script with a #! line")),
    }
}

/// `head` holds the whole ELF header.
fn elf(file: &File, head: &[u8]) -> io::Result<Format> {
    let (wide, big_endian) = (head[4] == 2, head[5] == 2);
    let number = |bytes: &[u8], at: usize, size: usize| {
        let (digits, push) = (bytes[at..at + size].iter(), |sum: u64, byte: &u8| sum << 8 | u64::from(*byte));
        if big_endian { digits.fold(0, push) } else { digits.rev().fold(0, push) }
    };
    let word = |bytes: &[u8], at32, at64| if wide { number(bytes, at64, 8) } else { number(bytes, at32, 4) };
    let (table, count) = (word(head, 28, 32), number(head, if wide { 56 } else { 44 }, 2));
    let entry_size = if wide { 56 } else { 32 };
    let length = file.metadata()?.len();
    let fits = |offset: u64, size: u64| offset.saturating_add(size) <= length;

    let mut entries = vec![0; count.min(MAX_PROGRAM_HEADERS) as usize * entry_size];
    if !fits(table, entries.len() as u64) {
        return Ok(TRUNCATED);
    }
    file.read_exact_at(&mut entries, table)?;
    let (mut loader, mut data) = (None, None);
    for entry in entries.chunks_exact(entry_size) {
        let (offset, size) = (word(entry, 4, 8), word(entry, 16, 32));
        match number(entry, 0, 4) {
            PT_LOAD | PT_INTERP if size > 0 && !fits(offset, size) => return Ok(TRUNCATED),
            PT_LOAD if number(entry, if wide { 4 } else { 24 }, 4) & PF_W != 0 => {
                data = data.or(Some(offset))
            }
            PT_INTERP => {
                let mut name = vec![0; size.min(4096) as usize];
                file.read_exact_at(&mut name, offset)?;
                loader = name.split(|byte| *byte == 0).next().map(|name| OsStr::from_bytes(name).into());
            }
            _ => {}
        }
    }
    Ok(Format::Elf { machine: Machine(number(head, 18, 2)), loader, data })
}
