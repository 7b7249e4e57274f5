#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = nodehound_fuzz::history(bytes);
});
