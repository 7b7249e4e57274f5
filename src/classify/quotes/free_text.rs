//! Finds where a pod's own choice of words enters an error about its container, volume or image.
//!
//! Such an error is a chain of the programs' fixed phrases, and only three things in it are free: what a
//! known phrase introduces, a quoted string, and a path.

use crate::text::LazyRegex;

/// After these come a command, a path in the container, a variable, or a registry's or a helper's answer.
static INTRODUCTION: LazyRegex = LazyRegex::new(concat!(
    r#"(?:container process: |container init: |caused:? \\*"?|exec failed: )exec: |executable file `"#,
    r"| to rootfs |chdir to cwd|contain null|invalid environment|apparmor profile not found|type check failed",
    r"|unable to find (?:user|group)|t find key |references non-existent|invalid reference format",
    r"|server message: |reading manifest \S+ in \S+ |Mounting arguments: |command '",
    r"|unexpected (?:HTTP )?status.*?: \d{3}",
    r"(?: Unauthorized| Forbidden| Not Found| Too Many Requests| Bad Gateway| Service Unavailable)?",
    r#"| (?:cmd|execCommand|output)=|"(?:cmd|execCommand|output)":| `[^`\s]*\s| '[^'\s]*\s"#,
));
static DRIVER: LazyRegex = LazyRegex::new(r"rpc error: code = \w+ desc = |[Oo]utput: ");

/// A string that follows one of these holds the next error of the chain, in the programs' own words.
const WRAPPERS: [&str; 13] = [
    "err=",
    "error=",
    "msg=",
    "essage=",
    "desc = ",
    "caused ",
    "Error: ",
    "BackOff: ",
    "Pull: ",
    r#"err":"#,
    r#"error":"#,
    r#"msg":"#,
    r#"essage":"#,
];

/// Go's form for a failed call on a file: `mkdir /a/b: ` and the cause.
static FILE_ERROR: LazyRegex = LazyRegex::new(
    r"\b(?:open(?:at2?)?|l?stat|(?:mk|ch|read)dir(?:at)?|(?:read|sym|un)?link(?:at)?|l?ch(?:own|mod)|rename|write|read) (/)\S*(?: /\S+)? ?",
);
/// The errors that a path can provoke by itself.
static PATH_ERRNO: LazyRegex = LazyRegex::new(
    "no such file or directory|(?:not|is) a directory|file name too long|permission denied|invalid argument|too many levels of symbolic links|file exists|operation not permitted|read-only file system",
);

/// The offset at which the program's own words end, if they do before the text does.
pub fn start(text: &[u8], is_volume: bool) -> Option<usize> {
    let after = |regex: &LazyRegex| regex.get().map_or(Some(0), |regex| Some(regex.find(text)?.end()));
    let driver = is_volume.then(|| after(&DRIVER)).flatten();
    [after(&INTRODUCTION), driver, quoted_words(text), dishonest_path(text)].into_iter().flatten().min()
}

/// The first quoted string that is more than a name, and no wrapped error.
fn quoted_words(text: &[u8]) -> Option<usize> {
    let slashes_before = |at: usize| text[..at].iter().rev().take_while(|byte| **byte == b'\\').count();
    let mut quotes = memchr::memchr_iter(b'"', text);
    while let Some(opening) = quotes.next() {
        let slashes = slashes_before(opening);
        let before = &text[..opening - slashes];
        let is_wrapper = || {
            let tail: Vec<_> = before.iter().rev().filter(|byte| **byte != b'\\').take(12).copied().collect();
            WRAPPERS.iter().any(|wrapper| wrapper.bytes().rev().eq(tail.iter().copied().take(wrapper.len())))
        };
        if !before.last().is_some_and(|byte| b" =([{/-:,".contains(byte)) || is_wrapper() {
            continue;
        }
        // A wrapped error's own closing quote may be the last of all.
        let Some(closing) = quotes.next() else { return (opening + 1 < text.len()).then_some(opening) };
        let inner = &text[opening + 1..closing];
        let is_name = slashes_before(closing) == slashes
            && !inner[..inner.len() - slashes].iter().any(|byte| b" \t\\".contains(byte));
        if !is_name {
            return Some(opening);
        }
    }
    None
}

/// A path can imitate its own error, as in `stat /a: no space left on device: not a directory`, but the
/// true error comes last.
fn dishonest_path(text: &[u8]) -> Option<usize> {
    let call = FILE_ERROR.get()?.captures(text)?;
    let (path, cause) = (call.get(1)?.start(), call.get(0)?.end());
    let mut errnos = PATH_ERRNO.get()?.find_iter(&text[cause..]);
    let first = errnos.next()?;
    match errnos.last() {
        None if first.start() == 0 => None,
        Some(last) if first.start() == 0 && last.as_bytes() == first.as_bytes() => Some(cause + first.end()),
        _ => Some(path),
    }
}
