//! Gives back to the kernel the memory that only start-up needed, and what has been freed since.

use std::time::{Duration, Instant};

/// Start-up leaves most behind, so the first trims come soon, and then ever more rarely.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// The trim that ends a pause of this length is the first to come after start-up is over.
const SETTLED_PAUSE: Duration = Duration::from_secs(4);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);

pub struct Trimmer {
    last: Instant,
    pause: Duration,
}

impl Trimmer {
    pub fn new() -> Self {
        Self { last: Instant::now(), pause: Duration::ZERO }
    }

    pub fn trim_if_due(&mut self) {
        if self.last.elapsed() >= self.pause {
            trim();
            if self.pause == SETTLED_PAUSE {
                unmap_start_up_code();
            }
            *self = Self { last: Instant::now(), pause: (2 * self.pause).clamp(FIRST_PAUSE, LONGEST_PAUSE) };
        }
    }
}

/// glibc keeps what parsing the rules and compiling a pattern have freed, about a megabyte.
#[allow(unsafe_code, reason = "no safe crate wraps malloc_trim")]
fn trim() {
    // SAFETY: it takes no pointer, and locks each arena that it works on.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::malloc_trim(0);
    }
}

/// Relocations, the rules' text and the parsers of flags and rules are read once, and would stay mapped for ever.
/// The pages stay in the kernel's cache, so those that the daemon goes on using come back without any I/O.
#[allow(unsafe_code, reason = "madvise has no safe wrapper")]
fn unmap_start_up_code() {
    unsafe extern "C" {
        static __executable_start: u8;
        static etext: u8;
    }
    let (start, end) = (&raw const __executable_start, &raw const etext);
    // SAFETY: The linker puts only read-only parts of the file between these two, so each page is read back as it was.
    unsafe {
        nix::libc::madvise(start.cast_mut().cast(), end.addr() - start.addr(), nix::libc::MADV_DONTNEED);
    }
}
