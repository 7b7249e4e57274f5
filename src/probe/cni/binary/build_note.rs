//! What a Go program says about its own origin.

use std::fs::File;
use std::os::unix::fs::FileExt;

use memchr::memmem::Finder;

use crate::host::exec::format::{Format, format};

const CHUNK_BYTES: usize = 64 << 10;
const MAX_SEARCHED_BYTES: u64 = 128 << 20;

/// Whether a plugin's binary holds `text`, such as the JSON tag of an option. This tells releases
/// apart that list the same spec versions. A script or a packed program gives no answer.
pub fn mentions(file: &File, text: &str) -> Option<bool> {
    let Format::Elf { .. } = format(file).ok()? else { return None };
    // Every plugin that is built on the CNI project's library has this source file's name.
    let (wanted, library) = (Finder::new(text), Finder::new("cni/pkg/skel"));
    let (mut buffer, mut is_readable) = (vec![0; CHUNK_BYTES + text.len() + 16], false);
    for offset in (0..MAX_SEARCHED_BYTES).step_by(CHUNK_BYTES) {
        let count = file.read_at(&mut buffer, offset).ok()?;
        if wanted.find(&buffer[..count]).is_some() {
            return Some(true);
        }
        is_readable |= library.find(&buffer[..count]).is_some();
        if count < buffer.len() {
            return is_readable.then_some(false);
        }
    }
    None
}

/// Which reference plugin a file is, by the note that Go 1.18 and later put at the start of its data.
pub fn reference_name(file: &File) -> Option<String> {
    const MAIN_PACKAGE: &[u8] = b"path\tgithub.com/containernetworking/plugins/plugins/";
    let Format::Elf { data, .. } = format(file).ok()? else { return None };
    let mut bytes = vec![0; 64 << 10];
    file.read_at(&mut bytes, data?).ok()?;
    let package = bytes[memchr::memmem::find(&bytes, MAIN_PACKAGE)?..].split(|byte| *byte == b'\n').next()?;
    String::from_utf8(package.rsplit(|byte| *byte == b'/').next()?.into()).ok()
}
