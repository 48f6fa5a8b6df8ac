//! libFuzzer's way into `hx::fuzz`. Run it through `run.sh`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| hx::fuzz::parse_everything(bytes));
