//! Finds its way through JSON by the quotes, without parsing what is between them.

const LONG_STRING_BYTES: usize = 256;

pub(super) fn is_escaped(bytes: &[u8], at: usize) -> bool {
    bytes[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1
}

/// Where the string whose content begins at `start` has its closing quote.
fn end_of_string(bytes: &[u8], start: usize) -> Option<usize> {
    memchr::memchr_iter(b'"', &bytes[start..]).map(|end| start + end).find(|end| !is_escaped(bytes, *end))
}

/// True only for valid content of a string, though not for all. It has no branch, so the compiler can check many
/// bytes at a time, where a parser stops at every escape.
fn is_surely_valid(content: &[u8]) -> bool {
    let is_doubtful = |(byte, next): (&u8, &u8)| {
        let is_usual = b"\"\\nrt".iter().fold(false, |found, usual| found | (usual == next));
        (*next < b' ') | ((*byte == b'\\') & !is_usual)
    };
    let pairs = content.iter().zip(content.get(1..).unwrap_or_default());
    content.first().is_none_or(|first| *first >= b' ') && !pairs.fold(false, |found, pair| found | is_doubtful(pair))
}

/// The same JSON with its long strings emptied. It is valid exactly if the whole is.
pub(super) fn outline(json: &str) -> Option<Vec<u8>> {
    let (bytes, mut outline, mut copied, mut at) = (json.as_bytes(), Vec::new(), 0, 0);
    while let Some(start) = memchr::memchr(b'"', &bytes[at..]).map(|quote| at + quote + 1) {
        let end = end_of_string(bytes, start)?;
        if end - start >= LONG_STRING_BYTES && is_surely_valid(&bytes[start..end]) {
            outline.extend_from_slice(&bytes[copied..start]);
            copied = end;
        }
        at = end + 1;
    }
    outline.extend_from_slice(&bytes[copied..]);
    Some(outline)
}

/// The items of a valid array, or the keys and values of a valid object in turn. A parser would check a
/// long tool result again at each level above it, and that is most of the time spent on a transcript.
pub(super) fn split_valid(json: &str) -> impl Iterator<Item = &str> {
    let bytes = json.as_bytes();
    let mut at = 1;
    std::iter::from_fn(move || {
        let (start, mut depth) = (at, 0_usize);
        loop {
            let byte = *bytes.get(at)?;
            at += 1;
            match byte {
                b'"' => at = end_of_string(bytes, at)? + 1,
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
