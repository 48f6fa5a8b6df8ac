//! Reads JSON as programs really write it: with repeated keys, lone surrogates, and records that are
//! torn or share a line. Values stay unparsed until they are asked for, which keeps big lines cheap.

mod skim;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use self::skim::{Outline, is_escaped, split_valid};

const LONG_LINE_BYTES: usize = 2048;

pub fn strip_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)
}

/// Replaces what Rust strings cannot hold. No byte moves, so offsets into the file stay true.
pub fn mend(bytes: &mut [u8]) -> &str {
    let mut checked = 0;
    while let Err(error) = simdutf8::compat::from_utf8(&bytes[checked..]) {
        checked += error.valid_up_to();
        bytes[checked] = b'?';
    }
    mend_surrogates(bytes);
    simdutf8::basic::from_utf8(bytes).unwrap_or_default()
}

fn mend_surrogates(bytes: &mut [u8]) {
    let unit = |bytes: &[u8], at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let finder = memchr::memmem::Finder::new(b"\\u");
    let mut from = 0;
    while let Some(at) = finder.find(&bytes[from..]).map(|found| from + found) {
        from = at + 2;
        match unit(bytes, at) {
            _ if is_escaped(bytes, at) => {}
            Some(0xd800..0xdc00) if matches!(unit(bytes, at + 6), Some(0xdc00..0xe000)) => from = at + 12,
            Some(0xd800..0xe000) => bytes[at + 2..at + 6].copy_from_slice(b"fffd"),
            _ => {}
        }
    }
}

/// One level of a JSON object. A missing field and a field of another type both read as `None`.
#[derive(Debug, Default)]
pub struct Object<'a> {
    fields: Vec<(Text<'a>, &'a str)>,
    long_strings: LongStrings<'a>,
}

/// Those of the whole record, if they are known. Its inner levels leap over them.
type LongStrings<'a> = Option<Arc<[&'a str]>>;

#[derive(Debug, serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Text<'a> {
    /// Most keys and ids have no escape, and need no parser.
    fn from_valid(json: &'a str) -> Option<Self> {
        match json.strip_prefix('"')?.strip_suffix('"')? {
            plain if !plain.as_bytes().contains(&b'\\') => Some(Self(plain.into())),
            _ => serde_json::from_str(json).ok(),
        }
    }
}

impl<'a> Object<'a> {
    pub fn parse(json: &'a str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    /// As `parse`, and quicker where most of the text is in long strings.
    fn parse_long(json: &'a str) -> Option<Self> {
        let outline = Outline::of(json)?;
        serde_json::from_slice::<IgnoredAny>(&outline.json).ok()?;
        Self::from_valid(json, &Some(outline.long_strings.into()))
    }

    fn from_valid(json: &'a str, long_strings: &LongStrings<'a>) -> Option<Self> {
        let mut pieces =
            json.starts_with('{').then(|| split_valid(json, long_strings.as_deref().unwrap_or_default()))?;
        let mut fields = Vec::with_capacity(8);
        while let (Some(key), Some(value)) = (pieces.next(), pieces.next()) {
            fields.push((Text::from_valid(key)?, value));
        }
        Some(Self { fields, long_strings: long_strings.clone() })
    }

    /// True for a null field too.
    pub fn has(&self, key: &str) -> bool {
        self.fields.iter().any(|(name, _)| name.0 == key)
    }

    /// The field's JSON. Of a repeated key the last wins, as in JavaScript.
    pub fn raw(&self, key: &str) -> Option<&'a str> {
        let (_, value) = self.fields.iter().rfind(|(name, _)| name.0 == key)?;
        Some(*value).filter(|json| *json != "null")
    }

    pub fn get<T: Deserialize<'a>>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.raw(key)?).ok()
    }

    pub fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        Text::from_valid(self.raw(key)?).map(|text| text.0)
    }

    pub fn string(&self, key: &str) -> Option<String> {
        self.get(key)
    }

    pub fn is(&self, key: &str, text: &str) -> bool {
        self.text(key).is_some_and(|value| value == text)
    }

    pub fn flag(&self, key: &str) -> bool {
        self.raw(key) == Some("true")
    }

    pub fn object(&self, key: &str) -> Option<Object<'a>> {
        Self::from_valid(self.raw(key)?, &self.long_strings)
    }

    /// The objects in an array field.
    pub fn objects(&self, key: &str) -> Vec<Object<'a>> {
        let Some(json) = self.raw(key).filter(|json| json.starts_with('[')) else { return Vec::new() };
        let items = split_valid(json, self.long_strings.as_deref().unwrap_or_default());
        items.filter_map(|item| Self::from_valid(item, &self.long_strings)).collect()
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields;
        impl<'de> Visitor<'de> for Fields {
            type Value = Object<'de>;

            fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut fields = Vec::with_capacity(16);
                while let Some((key, value)) = map.next_entry::<_, &RawValue>()? {
                    fields.push((key, value.get()));
                }
                Ok(Object { fields, long_strings: None })
            }
        }
        deserializer.deserialize_map(Fields)
    }
}

/// The whole records on one line, each with its JSON.
#[derive(Debug, Default)]
pub struct Records<'a> {
    pub whole: Vec<(&'a str, Object<'a>)>,
    /// Something on the line was not a record.
    pub damaged: bool,
}

/// Each failed attempt can scan the rest of the line, so attempts share a budget of this many times its length.
const SALVAGE_PASSES: usize = 64;

/// Finds the records on a line. After damage, `is_record` tells a record from a piece of a torn one.
pub fn records<'a>(line: &'a str, is_record: impl Fn(&Object) -> bool) -> Records<'a> {
    let mut found = Records::default();
    let mut budget = line.len() * SALVAGE_PASSES;
    let mut rest = line.trim_start_matches('\u{feff}').trim();
    if rest.len() >= LONG_LINE_BYTES
        && let Some(object) = Object::parse_long(rest)
    {
        return Records { whole: vec![(rest, object)], damaged: false };
    }
    while !rest.is_empty() {
        let mut stream = serde_json::Deserializer::from_str(rest).into_iter::<Object>();
        if let Some(Ok(object)) = stream.next() {
            let (json, after) = rest.split_at(stream.byte_offset());
            if !found.damaged || is_record(&object) {
                found.whole.push((json, object));
            }
            rest = after.trim_start();
            continue;
        }
        found.damaged = true;
        let next = rest.match_indices("{\"").map(|(at, _)| at).find(|at| *at > 0);
        match (next, budget.checked_sub(rest.len())) {
            (Some(at), Some(left)) => (rest, budget) = (&rest[at..], left),
            _ => break,
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn values() -> impl Strategy<Value = Value> {
        const AWKWARD: &str = r#"[\\"{}\[\],: \né]{0,6}"#;
        let texts = prop_oneof![AWKWARD, AWKWARD.prop_map(|text| text.repeat(100))];
        let leaves = prop_oneof![Just(Value::Null), any::<i8>().prop_map(Value::from), texts.prop_map(Value::from)];
        leaves.prop_recursive(4, 30, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((AWKWARD, inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    fn parsed(object: Object) -> Value {
        object.fields.into_iter().map(|(key, json)| (key.0, serde_json::from_str::<Value>(json).unwrap())).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn long_strings_are_judged_as_a_full_parse_does(pieces in prop::array::uniform3(r#"[\\"nxu0\t,:{}]{0,3}"#)) {
            let text = format!(r#"{{"long":"{}","next":1}}"#, pieces.join(&"line\\n".repeat(50)));
            let fields = |object: Object| Vec::from_iter(object.fields.into_iter().map(|(key, json)| format!("{}={json}", key.0)));
            prop_assert_eq!(Object::parse_long(&text).map(fields), Object::parse(&text).map(fields));
        }

        #[test]
        fn inner_levels_read_as_a_full_parse_does(value in values()) {
            let record = json!({"inner": value});
            let objects: Vec<Value> = value.as_array().into_iter().flatten().filter(|item| item.is_object()).cloned().collect();
            for text in [format!("{record}"), format!("{record:#}")] {
                for record in [Object::parse(&text).unwrap(), Object::parse_long(&text).unwrap()] {
                    prop_assert_eq!(record.object("inner").map(parsed), Some(value.clone()).filter(Value::is_object));
                    prop_assert_eq!(&record.objects("inner").into_iter().map(parsed).collect::<Vec<_>>(), &objects);
                }
            }
        }
    }

    #[test]
    fn mending_keeps_every_offset() {
        let mut bytes = br#"["\ud83d\ude00","\ud83d","\ude00x","\\ud83d","a_b"]"#.to_vec();
        let length = bytes.len();
        bytes[length - 4] = 0xff;
        let texts: Vec<String> = serde_json::from_str(mend(&mut bytes)).unwrap();
        assert_eq!(texts, ["😀", "\u{fffd}", "\u{fffd}x", "\\ud83d", "a?b"]);
        assert_eq!(bytes.len(), length);
    }

    #[test]
    fn a_broken_record_costs_only_itself() {
        for (line, kept, damaged) in [
            (r#"{"n":0,"n":1}{"n":2} "#, vec![1, 2], false),
            (r#"{"n":1,"inner":{"x":1},"text":"to{"n":2}"#, vec![2], true),
            (r#"{"n":1,"inner":{"n":2}"#, vec![2], true),
            (r#"{"n":1}noise é{"n":2}{"n":"#, vec![1, 2], true),
            ("[1]", vec![], true),
            (" \r", vec![], false),
        ] {
            let found = records(line, |object| object.raw("n").is_some());
            let numbers: Vec<u8> = found.whole.iter().filter_map(|(_, object)| object.get("n")).collect();
            assert_eq!((numbers, found.damaged), (kept, damaged), "{line}");
        }
    }
}
