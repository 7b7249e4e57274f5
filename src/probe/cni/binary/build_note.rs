//! What a Go program says about its own origin.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::host::exec::format::{Format, format};

/// Which reference plugin a file is, by the note that Go 1.18 and later put at the start of its data.
pub fn reference_name(file: &File) -> Option<String> {
    const MAIN_PACKAGE: &[u8] = b"path\tgithub.com/containernetworking/plugins/plugins/";
    let Format::Elf { data, .. } = format(file).ok()? else { return None };
    let mut bytes = vec![0; 64 << 10];
    file.read_at(&mut bytes, data?).ok()?;
    let package = bytes[memchr::memmem::find(&bytes, MAIN_PACKAGE)?..].split(|byte| *byte == b'\n').next()?;
    String::from_utf8(package.rsplit(|byte| *byte == b'/').next()?.into()).ok()
}
