//! Finds its way through JSON by the quotes. Most of a transcript is long strings, and each is gone through only once.

const LONG_STRING_BYTES: usize = 256;
const BLOCK_BYTES: usize = 64;
/// A quote's meaning depends on the bytes before it, so a block is checked together with this many of them.
const LEAD_BYTES: usize = 2;

pub(super) fn is_escaped(bytes: &[u8], at: usize) -> bool {
    bytes[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1
}

/// Where the valid string whose content begins at `start` has its closing quote.
fn end_of_valid_string(bytes: &[u8], start: usize) -> Option<usize> {
    memchr::memchr_iter(b'"', &bytes[start..]).map(|end| start + end).find(|end| !is_escaped(bytes, *end))
}

/// The same for a string that may be broken, which has no end.
fn end_of_string(bytes: &[u8], start: usize) -> Option<usize> {
    let mut at = start;
    loop {
        let block_end = at + BLOCK_BYTES;
        while at < block_end {
            at += match bytes[at..] {
                [b'"', ..] => return Some(at),
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => 6,
                [] | [b'\\' | ..b' ', ..] => return None,
                _ => 1,
            };
        }
        let checked = at;
        while bytes[at - LEAD_BYTES..].first_chunk().is_some_and(is_ordinary) {
            at += BLOCK_BYTES;
        }
        // The last block may have ended between a backslash and its letter.
        at -= usize::from(is_escaped(&bytes[checked..], at - checked));
    }
}

/// True only if the block holds no closing quote and nothing invalid. It has no branch, so the compiler can check many
/// bytes at a time, where a parser stops at every escape.
fn is_ordinary(block: &[u8; LEAD_BYTES + BLOCK_BYTES]) -> bool {
    let mut is_doubtful = false;
    for at in 0..BLOCK_BYTES {
        let (follows_two, follows_one, byte) = (block[at] == b'\\', block[at + 1] == b'\\', block[at + 2]);
        let is_usual_escape = (byte == b'n') | (byte == b't') | (byte == b'r') | (byte == b'"') | (byte == b'\\');
        let may_close = (byte == b'"') & (!follows_one | follows_two);
        is_doubtful |= (byte < b' ') | may_close | (follows_one & !is_usual_escape);
    }
    !is_doubtful
}

/// The same JSON with its long strings emptied. It is valid exactly if the whole is.
pub(super) struct Outline<'a> {
    pub json: Vec<u8>,
    /// What was taken out, in order.
    pub long_strings: Vec<&'a str>,
}

impl<'a> Outline<'a> {
    /// `None` if a string is broken.
    pub fn of(json: &'a str) -> Option<Self> {
        let mut outline = Self { json: Vec::with_capacity(1024), long_strings: Vec::new() };
        let (bytes, mut copied, mut at) = (json.as_bytes(), 0, 0);
        while let Some(start) = bytes[at..].iter().position(|byte| *byte == b'"').map(|quote| at + quote + 1) {
            let end = end_of_string(bytes, start)?;
            if end - start >= LONG_STRING_BYTES {
                outline.json.extend_from_slice(&bytes[copied..start]);
                outline.long_strings.push(&json[start..end]);
                copied = end;
            }
            at = end + 1;
        }
        outline.json.extend_from_slice(&bytes[copied..]);
        Some(outline)
    }
}

/// The items of a valid array, or the keys and values of a valid object in turn. It leaps over `long_strings`, which
/// are slices of the same text, in order. A parser would check a long tool result again at each level above it.
pub(super) fn split_valid<'a>(json: &'a str, long_strings: &[&str]) -> impl Iterator<Item = &'a str> {
    let bytes = json.as_bytes();
    let mut ahead = &long_strings[long_strings.partition_point(|string| string.as_ptr() < json.as_ptr())..];
    let mut at = 1;
    std::iter::from_fn(move || {
        let (start, mut depth) = (at, 0_usize);
        loop {
            let byte = *bytes.get(at)?;
            at += 1;
            match byte {
                b'"' => match ahead {
                    [string, rest @ ..] if string.as_ptr() == bytes[at..].as_ptr() => {
                        at += string.len() + 1;
                        ahead = rest;
                    }
                    _ => at = end_of_valid_string(bytes, at)? + 1,
                },
                b',' | b':' | b'}' | b']' if depth == 0 => {
                    return Some(json[start..at - 1].trim_ascii()).filter(|piece| !piece.is_empty());
                }
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    use super::*;

    #[test]
    fn a_string_ends_where_a_parser_says_wherever_the_blocks_are_cut() {
        const PIECES: [&str; 9] = ["", "\\", "\\\\", "\"", "n", "/", "\t", "u00e9", "é"];
        let endings = PIECES.iter().flat_map(|a| PIECES.iter().flat_map(move |b| PIECES.map(|c| format!("{a}{b}{c}"))));
        for ending in endings {
            for place in (1..=3).flat_map(|blocks| blocks * BLOCK_BYTES - 4..blocks * BLOCK_BYTES + 2) {
                let text = format!("\"{}{ending}{}\"", "x".repeat(place), "y".repeat(2 * BLOCK_BYTES));
                let mut parser = serde_json::Deserializer::from_str(&text).into_iter::<IgnoredAny>();
                let expected = parser.next().unwrap().ok().map(|_| parser.byte_offset() - 1);
                assert_eq!(end_of_string(text.as_bytes(), 1), expected, "{text}");
            }
        }
    }
}
