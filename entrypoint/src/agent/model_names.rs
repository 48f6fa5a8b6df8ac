//! What can be told from a model's name.

/// Models that are shown thinking only from after the last user message, by the start of their names.
const DROP_THINKING: [&str; 6] = ["claude-3", "claude-haiku-4", "gpt-oss", "o3", "o4", "qwen3"];
/// For each family, the first version that is shown all earlier thinking.
const KEEP_THINKING_FROM: [(&str, [u32; 2]); 3] = [("opus", [4, 5]), ("sonnet", [4, 6]), ("gpt", [5, 6])];

/// The words of a name, without its provider, its date and its tag.
fn words(name: &str) -> Vec<String> {
    let id = name.rsplit('/').next().unwrap_or(name).to_lowercase();
    let id = id.split(':').next().unwrap_or_default();
    let is_date = |word: &str| word.len() >= 3 && word.bytes().all(|byte| byte.is_ascii_digit());
    let words = id.split(|c: char| !c.is_alphanumeric());
    words.take_while(|word| !is_date(word) && !["preview", "latest"].contains(word)).map(str::to_owned).collect()
}

/// A provider answers a request for an alias under the dated name, and OpenRouter also reorders the words.
pub fn are_one_model(first: &str, second: &str) -> bool {
    let [first, second] = [first, second].map(|name| {
        let mut words = words(name);
        // The numbers keep their order.
        words.sort_by_key(|word| word.parse::<u32>().is_err().then(|| word.clone()));
        words
    });
    first == second
}

/// The provider chooses which model such a name stands for.
pub fn is_pointer(name: &str) -> bool {
    name.ends_with("latest") || name.ends_with("auto")
}

pub fn drops_thinking_before_a_user_message(name: &str) -> bool {
    let words = words(name);
    let numbers: Vec<u32> = words.iter().filter_map(|word| word.parse().ok()).collect();
    let version = numbers.first().map(|major| [*major, numbers.get(1).copied().unwrap_or(0)]);
    let is_older = |(family, first): &(&str, [u32; 2])| {
        words.iter().any(|word| word == family) && version.is_some_and(|version| version < *first)
    };
    let id = words.join("-");
    DROP_THINKING.iter().any(|start| id.starts_with(start)) || KEEP_THINKING_FROM.iter().any(is_older)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_is_no_other_model() {
        for (asked, answered, expected) in [
            ("anthropic/claude-haiku-4-5", "claude-haiku-4-5-20251001", true),
            ("openai/gpt-5", "gpt-5-2025-08-07", true),
            ("openrouter/anthropic/claude-sonnet-4.5:nitro", "anthropic/claude-4.5-sonnet-20250929", true),
            ("google/gemini-2.5-flash", "models/gemini-2.5-flash-preview-05-20", true),
            ("anthropic/claude-opus-5-5", "claude-opus-5", false),
            ("openai/gpt-5", "gpt-5-mini-2025-08-07", false),
            ("openai/gpt-5.4", "gpt-4.5", false),
        ] {
            assert_eq!(are_one_model(asked, answered), expected, "{asked}");
        }
    }

    #[test]
    fn older_models_drop_thinking() {
        let older =
            ["anthropic/claude-haiku-4-5", "claude-sonnet-4-20250514", "claude-opus-4-1", "openai/gpt-5.5", "o3"];
        let others = ["claude-opus-4-5-20251101", "claude-sonnet-4-6", "claude-haiku-5-5", "gpt-6.2-sol", "unheard-of"];
        assert_eq!(older.map(drops_thinking_before_a_user_message), [true; 5]);
        assert_eq!(others.map(drops_thinking_before_a_user_message), [false; 5]);
    }
}
